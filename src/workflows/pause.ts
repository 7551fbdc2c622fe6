import { condition, defineQuery, defineSignal, getExternalWorkflowHandle, setHandler } from '@temporalio/workflow';
import {
  CONTINUE,
  DEFAULT_APPROVAL_TIMEOUT,
  PAUSE,
  PAUSE_QUERY,
  PAUSED_PHASE,
  type PauseState,
} from '../domain/approval.js';
import { toMs } from '../domain/duration.js';
import { ProblemError } from '../domain/problems.js';
import { type Change, withoutLock } from './run/lock.js';

const RESEND_MS = 1000;

/** Lets a person hold a roll between two nodes. */
export class Pause {
  #state: PauseState = 'none';

  constructor() {
    setHandler(defineQuery<PauseState>(PAUSE_QUERY), () => this.#state, {
      description: 'Whether the roll is paused, or is asked to pause',
    });
    setHandler(defineSignal(PAUSE), () => this.request(), {
      description: 'Finish the nodes that have begun, and start no other. It needs no input',
    });
    setHandler(defineSignal(CONTINUE), () => void (this.#state = 'none'), {
      description: 'Go on with a paused roll. It needs no input',
    });
  }

  get requested(): boolean {
    return this.#state !== 'none';
  }

  request(): void {
    if (!this.requested) this.#state = 'requested';
  }

  /** Passes a request on to the child that works through a group of nodes, which then ends after its batch. */
  async passedOnTo<Result>(workflowId: string, ending: Promise<Result>): Promise<Result> {
    let ended = false;
    void ending.catch(() => {}).then(() => (ended = true));
    // A child takes no signal before it has started.
    const passOn = async (): Promise<void> => {
      await condition(() => ended || this.requested);
      if (ended) return;
      await getExternalWorkflowHandle(workflowId)
        .signal(PAUSE)
        .catch(() => condition(() => ended, RESEND_MS).then(passOn));
    };
    // A cancellation shows in the child's own end, which has to be waited for.
    passOn().catch(() => {});
    return ending;
  }

  /** Waits for `continue`. Nothing renews the lock meanwhile, so it is given up. */
  async hold(change: Change, next: string): Promise<void> {
    const { run, audit, spec } = change;
    const timeout = spec.timeouts.approval ?? DEFAULT_APPROVAL_TIMEOUT;
    await withoutLock(change, async () => {
      if (!this.requested) return;
      this.#state = 'paused';
      audit.note('paused', `before ${next}`);
      const until = new Date(Date.now() + toMs(timeout)).toISOString();
      run.phase(PAUSED_PHASE, `the word to go on with ${next}, until ${until}: firstboot continue ${spec.cluster}`);
      if (await condition(() => this.#state !== 'paused', toMs(timeout), { summary: 'Wait for continue' })) return;
      throw new ProblemError({
        type: 'ApprovalTimeout',
        message: `The roll was paused before ${next}, and not continued within ${timeout}. The nodes before that are done.`,
        next: 'To go on, run: firstboot up',
      });
    });
  }
}
