import { mapBounded } from '../../adapters/each.js';
import type { TalosCredentials } from '../../adapters/talos/port.js';
import { type PullOptions, upgradeFlowOf } from '../../adapters/talos/upgrades.js';
import { settingsOf } from '../../domain/config/config-settings.js';
import { toMs } from '../../domain/duration.js';
import { nodeProblem, type Problem, ProblemError, throwIfAny } from '../../domain/problems.js';
import type { SpecNode } from '../../domain/spec/schema.js';
import type { ClusterAccess } from '../../domain/spec/views.js';
import { PULLS_AT_ONCE } from '../../domain/upgrade/steps.js';
import { checkPreparedNode } from '../apply/prepared.js';
import { target } from '../node/calls.js';
import { documentsOf } from '../roll/node-state.js';
import { collecting, despiteOutages, type Look, poll } from '../runtime/poll.js';
import type { Step } from '../runtime/step.js';
import { readPinnedConfig, readTalosconfig } from '../store/secrets.js';
import { namedBy } from './software.js';

export interface PullJob {
  access: ClusterAccess;
  what: 'talos' | 'kubernetes';
  nodes: (SpecNode & { talosVersion: string })[];
}

type Pull = { image: string } & Pick<PullOptions, 'namespace'>;

function pullsOf(config: string, { role }: SpecNode, what: PullJob['what']): Pull[] {
  const { installer, images } = namedBy(config, role);
  if (what === 'talos') return installer ? [{ image: installer, namespace: 'system' }] : [];
  const settings = role === 'controlplane' ? settingsOf(documentsOf(config) ?? []) : undefined;
  const off: string[] = settings?.componentsOff.map(({ value }) => value) ?? [];
  return Object.entries(images)
    .filter(([component]) => !off.includes(component) && (component !== 'kube-proxy' || settings?.kubeProxy.value))
    .map(([component, image]) => ({ image, namespace: component === 'kubelet' ? 'system' : 'cri' }));
}

function pullOn(
  step: Step,
  { access, what }: PullJob,
  node: PullJob['nodes'][number],
  credentials: TalosCredentials,
): Promise<void> {
  const { converge, reach } = access.timeouts;
  const on = { ...target(step, access, node.address, credentials), timeoutMs: toMs(converge) };
  const failure = (evidence: string): Problem =>
    nodeProblem(
      'UnsafeUpgrade',
      node,
      `${evidence}. No node was upgraded or drained`,
      `Check ${what === 'talos' ? 'talosVersion, schematic and installImage' : 'kubernetesVersion'}, and that the node reaches the registry. Then run: firstboot up`,
    );
  return poll({ ...step, startedAt: step.now() }, { budget: reach, leastMs: 1000 }, async (): Promise<Look<void>> => {
    await checkPreparedNode(step, access, node);
    for (const { image, namespace } of pullsOf(await readPinnedConfig(step, access, node), node, what)) {
      const result = await step.talos.pullImage(on, image, { namespace, flow: upgradeFlowOf(node.talosVersion) });
      if (result.outcome === 'accepted') continue;
      const problem = failure(`cannot pull ${image}: ${result.reason}`);
      if (result.outcome === 'refused' && result.why !== 'not-reached') throw new ProblemError(problem);
      return { reason: `${node.name} to pull ${image}: ${result.reason}`, timeout: () => problem };
    }
    return { done: undefined };
  });
}

/** Has each node pull what its pin names. That is safe to repeat, and changes nothing that runs. */
export async function pullImages(step: Step, job: PullJob): Promise<void> {
  const { access, nodes } = job;
  const { credentials } = await despiteOutages(step, access.timeouts.reach, () => readTalosconfig(step, access));
  const problems: Problem[] = [];
  await mapBounded(nodes, PULLS_AT_ONCE, async (node) => {
    if (problems.length === 0) await collecting(problems, () => pullOn(step, job, node, credentials));
  });
  throwIfAny(problems);
}
