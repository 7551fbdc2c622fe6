// The list of config rules, as preflight runs it: over a spec's pinned configs, and with what the machines report.
import type { ConfigSettings } from '../config/config-settings.js';
import type { ConfigFacts } from '../config/facts.js';
import type { ManifestFacts } from '../config/manifest.js';
import type { Storage } from '../config/provision.js';
import { SAME_SECRETS } from '../config/rules/identity.js';
import { findFaults, judge, warningsOf } from '../config/rules/index.js';
import type { RuleNode } from '../config/rules/rule.js';
import type { DeclaredVolume, Machine, RunningMachine } from '../machine.js';
import { FIX_CONFIG, label, type Problem } from '../problems.js';
import type { Spec, SpecNode } from '../spec/schema.js';
import { controlPlanesOf } from '../spec/views.js';
import type { Named } from '../upgrade/software.js';
import { chooseInstallDisk, type ExpressionMatcher } from './disks.js';
import type { BlankMachine } from './machine.js';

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

function storageOf(
  { node, facts }: ConfiguredNode,
  { disks, systemDisk, platform }: BlankMachine | RunningMachine,
  matches: ExpressionMatcher,
): Storage | undefined {
  if (platform === 'container' || disks.length === 0) return undefined;
  if (systemDisk) return { disks, systemDisk, erased: false, matches };
  const choice = chooseInstallDisk(facts.install, disks, node.allowDisk ?? [], matches);
  return choice.found ? { disks, systemDisk: choice.disk.dev_path, erased: true, matches } : undefined;
}

function observed(
  configured: ConfiguredNode,
  found: Machine | undefined,
  matcher: ExpressionMatcher,
): Partial<RuleNode> {
  if (found?.state !== 'maintenance' && found?.state !== 'running') return {};
  const { links, resolvers, timeServers, talosVersion, platform, systemDisk } = found;
  const seen = { links, resolvers, timeServers, storage: storageOf(configured, found, matcher) };
  if (found.state === 'maintenance') {
    const { secureBoot, bootedWithUki, identity } = found;
    const machine = {
      ...seen,
      isNew: true,
      secureBoot,
      bootedWithUki,
      uuid: identity.uuid,
      installs: systemDisk === undefined,
    };
    return { talosVersion, platform, machine };
  }
  const machine = { ...seen, isNew: false, uuid: found.hardware.uuid };
  const live = getsNewConfig(configured.node, found) && { machine, liveCnis: found.cnis };
  return { talosVersion, platform, liveEndpoint: found.endpoint, ...live };
}

/** What is wrong with the configs, beyond what `talosctl validate` finds in each. */
export function judgeConfigs(
  spec: Spec,
  configs: PinnedConfigs,
  found: ReadonlyMap<string, Machine | undefined>,
  matcher: ExpressionMatcher,
  rotating = false,
): { problems: Problem[]; warnings: string[] } {
  const nodes = configs.nodes.map((configured): RuleNode => {
    const { node, facts, settings } = configured;
    const { name, role, address, maintenanceAddress } = node;
    const own = { name, role, address, maintenanceAddress, meshAddress: node.mesh?.address, facts, settings };
    return { ...own, ...observed(configured, found.get(name), matcher) };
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
  const { refusals, warnings } = judge(
    findings.filter(({ rule }) => !rotating || !SAME_SECRETS.includes(rule)),
    {
      acknowledged: spec.acknowledge,
      isUnchanged: ({ name }) => !changing.has(name),
    },
  );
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
