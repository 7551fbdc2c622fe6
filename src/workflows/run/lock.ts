import { executeChild, ParentClosePolicy, workflowInfo } from '@temporalio/workflow';
import { ProblemError } from '../../domain/problems.js';
import type { Spec } from '../../domain/spec/schema.js';
import { lockId } from '../../domain/status.js';
import { Audit } from './audit.js';
import { isAlreadyRunning } from './failures.js';
import type { Run } from './run.js';

/**
 * Runs a changing workflow's body while it holds the id `cluster/<name>`, and leaves its audit record. Under any other
 * id, the workflow starts itself with the same input under that one.
 */
export async function underLock<Result>(
  run: Run,
  spec: Spec,
  input: unknown,
  body: (audit: Audit) => Promise<Result>,
): Promise<Result> {
  const { workflowId, workflowType } = workflowInfo();
  const lock = lockId(spec.cluster);
  if (workflowId === lock) {
    await run.open(spec.cluster, spec.nodes);
    const audit = new Audit(spec);
    return audit.around(() => body(audit));
  }
  run.show(spec.cluster);
  run.runsAs(lock);
  try {
    return await executeChild<(input: unknown) => Promise<Result>>(workflowType, {
      workflowId: lock,
      args: [input],
      parentClosePolicy: ParentClosePolicy.REQUEST_CANCEL,
      staticSummary: `${workflowType} under the lock ${lock}`,
    });
  } catch (error) {
    if (!isAlreadyRunning(error)) throw error;
    throw new ProblemError({
      type: 'ClusterBusy',
      message: `Another run holds ${lock}. This one changed nothing.`,
      next: `Follow that run with: firstboot status ${spec.cluster}, or stop it with: firstboot cancel ${spec.cluster}. Then start again.`,
    });
  }
}
