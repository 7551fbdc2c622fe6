// The list of config rules, as preflight runs it: over a spec's pinned configs, and with what the machines report.
import type { ConfigSettings } from '../config/config-settings.js';
import type { ConfigFacts } from '../config/facts.js';
import type { ManifestFacts } from '../config/manifest.js';
import { findFaults, judge, warningsOf } from '../config/rules/index.js';
import type { RuleNode } from '../config/rules/rule.js';
import type { DeclaredVolume, Machine } from '../machine.js';
import { FIX_CONFIG, label, type Problem } from '../problems.js';
import type { Spec, SpecNode } from '../spec/schema.js';
import { controlPlanesOf } from '../spec/views.js';
import type { Named } from '../upgrade/software.js';

export interface ConfiguredNode {
  node: SpecNode;
  facts: ConfigFacts;
  settings: ConfigSettings;
  named: Named;
  volumes: DeclaredVolume[];
}

export interface PinnedConfigs {
  /** The nodes whose config is YAML, valid or not, in the spec's order. */
  nodes: ConfiguredNode[];
  cniManifest?: ManifestFacts | undefined;
}

function getsNewConfig(node: SpecNode, machine: Machine | undefined): boolean {
  return machine?.state === 'maintenance' || (machine?.state === 'running' && machine.digest !== node.configDigest);
}

function observed(node: SpecNode, found: Machine | undefined): Partial<RuleNode> {
  if (found?.state !== 'maintenance' && found?.state !== 'running') return {};
  const { links, resolvers, talosVersion, platform, systemDisk } = found;
  if (found.state === 'maintenance') {
    const machine = { links, resolvers, isNew: true, secureBoot: found.secureBoot, installs: systemDisk === undefined };
    return { talosVersion, platform, machine };
  }
  const live = getsNewConfig(node, found) && { machine: { links, resolvers, isNew: false }, liveCnis: found.cnis };
  return { talosVersion, platform, liveEndpoint: found.endpoint, ...live };
}

/** What is wrong with the configs, beyond what `talosctl validate` finds in each. */
export function judgeConfigs(
  spec: Spec,
  configs: PinnedConfigs,
  found: ReadonlyMap<string, Machine | undefined>,
): { problems: Problem[]; warnings: string[] } {
  const nodes = configs.nodes.map(({ node, facts, settings }): RuleNode => {
    const { name, role, address, maintenanceAddress } = node;
    const own = { name, role, address, maintenanceAddress, meshAddress: node.mesh?.address, facts, settings };
    return { ...own, ...observed(node, found.get(name)) };
  });
  const changing = new Set(
    spec.nodes.filter((node) => getsNewConfig(node, found.get(node.name))).map(({ name }) => name),
  );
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
