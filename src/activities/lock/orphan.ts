import type { Step } from '../runtime/step.js';

/** Frees a child's id that an ended run under `owner` has left in use. False where another run is at work there. */
export function endOrphan(step: Step, { workflowId, owner }: { workflowId: string; owner: string }): Promise<boolean> {
  return step.runs.endOrphan(workflowId, owner);
}
