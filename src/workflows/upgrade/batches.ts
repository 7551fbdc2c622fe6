// From a plan's steps to the job of each node.
import type { UpdateStep } from '../../domain/apply/steps.js';
import { groupsOf } from '../../domain/group.js';
import type { ChangeJob, NodeCall } from '../../domain/roll/job.js';
import type { SpecNode } from '../../domain/spec/schema.js';
import type { Held } from '../../domain/upgrade/software.js';
import type { StageStep } from '../../domain/upgrade/steps.js';
import type { Jobs } from '../roll/jobs.js';

/** A job goes by `configDigest`, so on the way to the pin that is the digest of the config for this stage. */
function towards(job: ChangeJob, { held, digest }: Partial<Held>): ChangeJob {
  if (!held || !digest) return job;
  return { ...job, node: { ...job.node, configDigest: digest }, stage: { pin: job.node.configDigest, held } };
}

export function updateBatches(
  jobs: Jobs,
  nodes: ReadonlyMap<string, SpecNode>,
  steps: readonly UpdateStep[],
): ChangeJob[][] {
  return groupsOf(steps, ({ batch }) => String(batch)).map((batch) =>
    batch.flatMap(({ node: { name }, drain, sendOnly = false, talos, held, to, pause }) => {
      const node = nodes.get(name);
      const call: NodeCall = talos ? { kind: 'talos', ...talos } : { kind: 'config', sendOnly };
      return node ? [towards(jobs.jobFor(node, { drain, call, pause }), { held, digest: to })] : [];
    }),
  );
}

/** `digests` holds the config that each node has been brought to, which is the only one that its stage may replace. */
export function stageBatches(
  jobs: Jobs,
  nodes: ReadonlyMap<string, SpecNode>,
  digests: ReadonlyMap<string, string | undefined>,
  { components, batches }: StageStep,
): ChangeJob[][] {
  return batches.map((batch) =>
    batch.flatMap(({ name, pause, ...stage }) => {
      const [node, from = ''] = [nodes.get(name), digests.get(name)];
      if (!node) return [];
      const live = { ...node, mode: 'no-reboot', approved: { erase: null, update: { from, reboot: false } } } as const;
      return [towards(jobs.jobFor(live, { drain: false, call: { kind: 'kubernetes', components }, pause }), stage)];
    }),
  );
}
