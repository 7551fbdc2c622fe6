import { parseRetireInput, type RetireInput, type RetireResult } from '../domain/bootstrap/retirement.js';
import { coreOf } from '../domain/spec/views.js';
import { underLock } from './run/lock.js';
import { withRun } from './run/run.js';

/** An operator's permission for one rebuild with the same secrets. It writes to the ledger, and to no node. */
export function retireBootstrap(input: RetireInput): Promise<RetireResult> {
  return withRun(async (run) => {
    const { spec, ...request } = parseRetireInput(input);
    return underLock(run, spec, input, ({ audit }) => {
      audit.note('reason', request.reason);
      run.phase('retiring');
      return run.step(
        'retire',
        { core: coreOf(spec), request },
        {
          summary: `Retire generation ${request.expectedGeneration}, if no control plane holds it`,
          waitingFor: 'the evidence of each control plane',
          budget: spec.timeouts.reach,
        },
      );
    });
  });
}
