import { mapBounded } from '../../adapters/each.js';
import { manifestsRecord, rollRecord } from '../../adapters/store/catalog.js';
import { runRecord } from '../../adapters/store/run.js';
import type { Reading } from '../../adapters/talos/port.js';
import { RUNNING_IMAGE, runningImageOf, staticPodsOf } from '../../adapters/talos/running.js';
import { stepsOf } from '../../domain/plan/steps.js';
import { openPart } from '../../domain/roll/record.js';
import type { Spec, SpecNode } from '../../domain/spec/schema.js';
import { membersOf } from '../../domain/spec/views.js';
import { kubeletFindings, proxyFindings, versionFindings } from '../../domain/upgrade/verify.js';
import { blockedBy, failed, type Finding, nodeFinding } from '../../domain/verify/report.js';
import { namedBy } from '../machine.js';
import type { ActivityContext } from '../runtime/context.js';
import { checking } from './attempt.js';
import type { KubernetesView } from './kubernetes.js';

export const VERSIONS = [...RUNNING_IMAGE, 'staticPods'] as const;

export interface NodeVersions {
  versions: Finding[];
  /** The image that its config names. */
  kubelet?: string | undefined;
  proxy?: string | undefined;
}

/** Against the config that the node runs, since the check `config` tells where that is not its pin. */
export function nodeVersions(
  node: SpecNode,
  config: string | undefined,
  resources: Reading<(typeof VERSIONS)[number]>['resources'],
): NodeVersions {
  if (config === undefined)
    return { versions: [nodeFinding('unknown', node, 'did not report its config', 'Run again: firstboot verify')] };
  const named = namedBy(config, node.role);
  const versions = versionFindings(node, named, runningImageOf(resources), staticPodsOf(resources.staticPods) ?? []);
  return { versions, kubelet: named.images.kubelet, proxy: named.images['kube-proxy'] };
}

export async function checkVersions(
  step: ActivityContext,
  spec: Spec,
  visits: readonly (NodeVersions & { node: SpecNode })[],
  { nodes, proxyImage, credentials: whyUnread }: KubernetesView,
  manifestsWait: boolean,
): Promise<Finding[]> {
  const manifests = await checking(step, 'the store', async () => {
    const { value } = await manifestsRecord(step.store, spec).read();
    return value?.due && !manifestsWait
      ? [failed("An upgrade has yet to update Talos's own manifests.", 'Run: firstboot up')]
      : [];
  });
  return [
    ...visits.flatMap(({ versions }) => versions),
    ...kubeletFindings(membersOf(spec), nodes, new Map(visits.map(({ node, kubelet }) => [node.name, kubelet]))),
    ...(manifestsWait || manifests.length > 0
      ? []
      : proxyFindings(proxyImage, visits.find(({ proxy }) => proxy)?.proxy)),
    ...whyUnread.map(blockedBy),
    ...manifests,
  ];
}

/** A run that was ended by force could not take back what it had installed ahead of a reboot. */
export async function owedReboots({ store }: ActivityContext, spec: Spec): Promise<Finding[]> {
  const { value: run } = await runRecord(store, spec).read();
  const early = stepsOf(run?.plan.steps ?? [], 'update').filter(({ talos }) => talos?.back);
  const found = await mapBounded(early, 16, async ({ node }) => {
    const { upgrade, sent } = openPart((await rollRecord(store, spec, node).read()).value) ?? {};
    const next = 'To finish the upgrade, or with talosVersion set back to undo that, run: firstboot up';
    return upgrade && upgrade.state !== 'done' && !sent
      ? nodeFinding('fail', node, `has ${upgrade.image} on its disk, and starts it at its next reboot`, next)
      : [];
  });
  return found.flat();
}
