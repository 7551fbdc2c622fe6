// The checks of a spec's pinned configs, which come before any machine is asked.
import { caFingerprint } from '../adapters/credentials/certificates.js';
import { sha256 } from '../adapters/digest.js';
import { mapBounded } from '../adapters/each.js';
import { parseManifest } from '../adapters/kubernetes/manifest.js';
import { type Passed, readPassed } from '../adapters/store/prepared.js';
import type { Validation } from '../adapters/talos/port.js';
import { INSTALL_TALOSCTL } from '../adapters/talos/talosctl.js';
import { documentsIn, parseTalosYaml } from '../adapters/talos/yaml.js';
import { settingsOf } from '../domain/config/config-settings.js';
import { type ConfigFacts, factsOf } from '../domain/config/facts.js';
import { manifestFactsOf } from '../domain/config/manifest.js';
import { groupsOf } from '../domain/group.js';
import { declaredVolumes, type Machine } from '../domain/machine.js';
import type { ClusterIdentity } from '../domain/plan/plan.js';
import type { ConfiguredNode, PinnedConfigs } from '../domain/preflight/configs.js';
import { FIX_CONFIG, nodeProblem, type Problem, ProblemError } from '../domain/problems.js';
import type { Spec, SpecNode } from '../domain/spec/schema.js';
import type { Core } from '../domain/spec/views.js';
import { namedIn } from '../domain/upgrade/software.js';
import { readDecrypted } from './diff/decrypted.js';
import type { ActivityContext } from './runtime/context.js';
import { collecting } from './runtime/poll.js';
import { pathText, readPinnedConfig, readPinnedManifest } from './secrets.js';

const READS_AT_ONCE = 16;

/** Reads each stored config once, and keeps none of them: a thousand may be 4 GiB. */
export async function checkPins(context: ActivityContext, spec: Spec): Promise<Problem[]> {
  const groups = groupsOf(spec.nodes, (node) =>
    JSON.stringify([node.configKey, node.configVersion, node.configDigest]),
  );
  const found = await mapBounded(groups, READS_AT_ONCE, async (sharers) => {
    const problems: Problem[] = [];
    await collecting(problems, () => readPinnedConfig(context, spec, sharers[0]));
    // A denial is about the login, not about each node.
    const [problem] = problems;
    if (!problem || problem.type === 'StoreDenied' || problem.type === 'StoreMisconfigured') return problems;
    for (const node of sharers.slice(1)) await collecting(problems, () => readPinnedConfig(context, spec, node));
    return problems.map((it, index) => ({ ...it, node: sharers[index]?.name }));
  });
  const problems = found.flat();
  const manifest = await collecting(problems, () => readPinnedManifest(context, spec));
  const objects = manifest === undefined ? [] : parseManifest(manifest);
  if (typeof objects === 'string') {
    const message = `The CNI manifest at ${pathText(spec, spec.cni.manifestKey ?? '')} ${objects}.`;
    const next = 'Correct it and pin it again (firstboot prepare), then start again.';
    problems.push({ type: 'InvalidConfig', message, next });
  }
  return problems;
}

function validationProblems(node: SpecNode, validation: Validation, tool: string): Problem[] {
  switch (validation.verdict) {
    case 'valid':
      return [];
    case 'invalid':
      return [
        nodeProblem(
          'InvalidConfig',
          node,
          `has a config that talosctl validate refuses: ${validation.reasons.join('; ')}`,
          FIX_CONFIG,
        ),
      ];
    case 'unknown-kind':
      return [
        nodeProblem(
          'ToolMissing',
          node,
          `has a config with a ${validation.kind} document, which talosctl ${tool} does not know: it is too old, or the kind is misspelt`,
          INSTALL_TALOSCTL,
        ),
      ];
    case 'none':
      return [
        nodeProblem(
          'WorkerFault',
          node,
          `has a config that could not be validated: ${validation.reason}`,
          "Check the service's talosctl, then start again.",
        ),
      ];
  }
}

export interface CheckedConfigs extends PinnedConfigs {
  passed?: Passed;
  problems: Problem[];
}

/** Parses each distinct config once, and validates it unless `prepare` has, with the same talosctl and in the same mode. */
export async function checkConfigs(context: ActivityContext, spec: Spec): Promise<CheckedConfigs> {
  const tool = await context.talos.checkTool();
  const passed = await readPassed(context.store, spec, tool);
  const { fields } = await readDecrypted(context.store, spec);
  const read = new Map<string, Omit<ConfiguredNode, 'node'>>();
  const problems = await mapBounded(
    groupsOf(spec.nodes, (node) => node.configDigest),
    READS_AT_ONCE,
    async (sharers) => {
      const text = await readPinnedConfig(context, spec, sharers[0]);
      const yaml = parseTalosYaml(text);
      if (!yaml.parsed)
        return sharers.map((node) =>
          nodeProblem('InvalidConfig', node, `has a config that is not YAML (${yaml.where})`, FIX_CONFIG),
        );
      const own = factsOf(yaml.documents);
      read.set(sharers[0].configDigest, {
        facts: own,
        settings: settingsOf(yaml.documents, fields),
        volumes: declaredVolumes(yaml.documents),
        named: namedIn(yaml.documents, sharers[0].role),
      });
      // Whether a machine needs the disk that its config lacks is judged once the machine has answered.
      const mode = own.install.by === 'nothing' ? 'cloud' : 'metal';
      if (passed(text, mode)) return [];
      const validation = await context.talos.validate(text, { lane: spec.cluster, signal: context.signal, mode });
      return sharers.flatMap((node) => validationProblems(node, validation, tool));
    },
  );
  const nodes = spec.nodes.flatMap((node) => {
    const found = read.get(node.configDigest);
    return found ? [{ node, ...found }] : [];
  });
  const manifest = await readPinnedManifest(context, spec);
  const cniManifest = manifest === undefined ? undefined : manifestFactsOf(manifest);
  return { nodes, cniManifest, passed, problems: problems.flat() };
}

/** Container mode has rules of its own, for the configs that are about to go to a container. */
export async function checkContainerConfigs(
  context: ActivityContext,
  spec: Spec,
  machineOf: (node: SpecNode) => Machine | undefined,
  { passed }: CheckedConfigs,
): Promise<Problem[]> {
  const containers = spec.nodes.filter((node) => {
    const it = machineOf(node);
    if (it?.state === 'maintenance') return it.platform === 'container';
    return it?.state === 'running' && it.platform === 'container' && it.digest !== node.configDigest;
  });
  const problems = await mapBounded(containers, READS_AT_ONCE, async (node) => {
    const call = { lane: spec.cluster, signal: context.signal, mode: 'container' } as const;
    const text = await readPinnedConfig(context, spec, node);
    if (passed?.(text, call.mode)) return [];
    const validation = await context.talos.validate(text, call);
    return validation.verdict === 'unknown-kind' ? [] : validationProblems(node, validation, '');
  });
  return problems.flat();
}

export function identityOf({
  clusterId,
  clusterName,
  endpoint,
  kubernetesCa,
}: ConfigFacts): ClusterIdentity | undefined {
  const kubernetesCaFingerprint = caFingerprint(kubernetesCa);
  if (!clusterId || !endpoint || !kubernetesCaFingerprint) return undefined;
  return { idHash: sha256(clusterId), clusterName: clusterName ?? '', endpoint, kubernetesCaFingerprint };
}

/** The facts of the bootstrap node's pinned config, which speaks for the cluster. */
export async function readClusterFacts(
  context: Pick<ActivityContext, 'store'>,
  core: Core,
): Promise<{ facts: ConfigFacts; identity: ClusterIdentity }> {
  const node = core.controlPlanes.find(({ name }) => name === core.bootstrapNode);
  const facts = factsOf(documentsIn(node && (await readPinnedConfig(context, core, node))));
  const identity = identityOf(facts);
  if (identity) return { facts, identity };
  const message = `The config of ${core.bootstrapNode} lacks the cluster's id, endpoint or Kubernetes CA.`;
  throw new ProblemError({ type: 'InvalidConfig', node: core.bootstrapNode, message, next: FIX_CONFIG });
}
