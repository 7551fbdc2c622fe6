import type { NodeJob } from '../domain/provision.js';
import { applyConfig, type ApplyInput } from './apply-config.js';
import { awaitConvergence } from './await-convergence.js';
import type { Step } from './runtime/step.js';

const textOf = (value: unknown): string | undefined => (typeof value === 'string' ? value : undefined);

/**
 * `applyConfig` and then `awaitConvergence`, each with its own budget. An attempt that has not heard that the first is
 * done takes it again, as its own retry would.
 */
export async function installNode(
  step: Step,
  job: Omit<NodeJob, 'reportTo'> & ApplyInput,
): Promise<'applied' | 'unchanged'> {
  const { memo } = step;
  if (memo['action'] === undefined) {
    const applied = await applyConfig(step, job);
    Object.assign(memo, applied, { appliedAfterMs: step.now() - step.startedAt });
  }
  const boot = { certFingerprint: textOf(memo['certFingerprint']), certIssuer: textOf(memo['certIssuer']) };
  await awaitConvergence({ ...step, startedAt: step.startedAt + Number(memo['appliedAfterMs']) }, { ...job, ...boot });
  return memo['action'] === 'applied' ? 'applied' : 'unchanged';
}
