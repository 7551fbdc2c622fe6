// The list of config rules, as preflight runs it: over a spec's pinned configs, and with what the machines report.
import type { ConfigFacts } from '../config/facts.js';
import type { ManifestFacts } from '../config/manifest.js';
import { findFaults, judge, warningsOf } from '../config/rules/index.js';
import type { RuleNode } from '../config/rules/rule.js';
import type { ConfigSettings } from '../config/config-settings.js';
import { label, type Problem } from '../problems.js';
import type { Spec, SpecNode } from '../spec/schema.js';
import { controlPlanesOf } from '../spec/views.js';
import type { Found } from './node-plan.js';

export interface ConfiguredNode {
  node: SpecNode;
  facts: ConfigFacts;
  settings: ConfigSettings;
}

export interface PinnedConfigs {
  /** The nodes whose config is YAML, valid or not, in the spec's order. */
  nodes: ConfiguredNode[];
  cniManifest?: ManifestFacts | undefined;
}

/** What a running node whose config is to change has reported besides. */
export type Running = Pick<RuleNode, 'machine' | 'liveEndpoint' | 'liveCnis'>;

export const FIX_CONFIG = 'Correct the config and pin it again (firstboot prepare does both), then start again.';

export function getsNewConfig(node: SpecNode, found: Found | undefined): boolean {
  return found?.state === 'maintenance' || (found?.state === 'configured' && found.digest !== node.configDigest);
}

function observed(found: Found | undefined): Pick<RuleNode, 'machine' | 'talosVersion' | 'platform'> {
  if (found?.state === 'configured') return { talosVersion: found.talosVersion, platform: found.platform };
  if (found?.state !== 'maintenance') return {};
  const { links, resolvers, talosVersion, platform, secureBoot, systemDisk } = found.machine;
  return {
    talosVersion,
    platform,
    machine: { links, resolvers, isNew: true, secureBoot, installs: systemDisk === undefined },
  };
}

/** What is wrong with the configs, beyond what `talosctl validate` finds in each. */
export function judgeConfigs(
  spec: Spec,
  configs: PinnedConfigs,
  found: ReadonlyMap<SpecNode, Found>,
  running: ReadonlyMap<SpecNode, Running> = new Map(),
): { problems: Problem[]; warnings: string[] } {
  const nodes = configs.nodes.map(({ node, facts, settings }): RuleNode => {
    const { name, role, address, maintenanceAddress } = node;
    const own = { name, role, address, maintenanceAddress, meshAddress: node.mesh?.address, facts, settings };
    const it = found.get(node);
    const atPin = it?.state === 'configured' && !getsNewConfig(node, it);
    return { ...own, ...observed(it), ...(atPin ? { liveEndpoint: facts.endpoint } : running.get(node)) };
  });
  const changing = new Set(spec.nodes.filter((node) => getsNewConfig(node, found.get(node))).map(({ name }) => name));
  const findings = findFaults({
    nodes,
    controlPlaneCount: controlPlanesOf(spec).length,
    reference: nodes.find(({ name }) => name === spec.bootstrapNode),
    mesh: spec.mesh,
    cniManifest: configs.cniManifest,
    cniDaemonSet: spec.cni.daemonSet,
  });
  const { refusals, warnings } = judge(findings, {
    acknowledged: spec.acknowledge,
    isUnchanged: ({ name }) => !changing.has(name),
  });
  const problems = refusals.flatMap(({ nodes: faulty, what, remedy }) =>
    faulty.map((node): Problem => ({
      type: 'InvalidConfig',
      node: node.name,
      message: `The config of ${label(node)} ${what}.`,
      next: `${remedy} ${FIX_CONFIG}`,
    })),
  );
  return { problems, warnings: warningsOf(warnings) };
}
