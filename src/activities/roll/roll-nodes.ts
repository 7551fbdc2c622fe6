import { listOf, ProblemError } from '../../domain/problems.js';
import type { RollAction, RollNode, RollOutcome } from '../../domain/roll/types.js';
import type { Waiting } from '../../domain/status.js';
import { type Look, poll } from '../runtime/poll.js';
import type { Step } from '../runtime/step.js';
import { advance } from './advance.js';
import type { Budget, Roll } from './turn.js';

export interface RollInput extends Roll {
  batches: RollNode[][];
}

/** A look may start several processes, and what it waits for takes a node many seconds. */
const LOOK_EVERY_MS = 1000;

/** Each budget counts the time spent in its own kind of wait, over all attempts. */
async function rollNode(step: Step, roll: Roll, node: RollNode): Promise<RollAction> {
  const { reach, converge } = roll.access.timeouts;
  const budgets: Record<Budget, string> = { reach, converge, drain: roll.settings.drainTimeout };
  const learnt = { needsReboot: false };
  for (let budget: Budget = 'reach'; ;) {
    const spent: string = `${node.address} ${budget}`;
    const startedAt: number = step.now() - Number(step.memo[spent] ?? 0);
    const current: Budget = budget;
    const next: RollAction | { budget: Budget } = await poll(
      { ...step, startedAt },
      { budget: budgets[current], leastMs: LOOK_EVERY_MS },
      async (): Promise<Look<RollAction | { budget: Budget }>> => {
        const progress = await advance(step, roll, node, learnt);
        step.memo[spent] = step.now() - startedAt;
        if ('done' in progress || progress.budget === current) return progress;
        step.waiting({ reason: progress.reason, phase: progress.phase });
        return { done: { budget: progress.budget } };
      },
    );
    if (typeof next === 'string') return next;
    budget = next.budget;
  }
}

async function rollBatch(step: Step, roll: Roll, batch: RollNode[], alone: boolean): Promise<RollOutcome[]> {
  const reasons = new Map<string, string>();
  const show = (name: string, waiting: Waiting): void => {
    reasons.set(name, waiting.reason);
    step.waiting(alone ? waiting : { reason: `${listOf([...reasons.keys()])} to be done`, nodes: [...reasons] });
  };
  const outcomes = batch.map(async (node): Promise<RollOutcome> => {
    const { name } = node;
    try {
      return { name, action: await rollNode({ ...step, waiting: (waiting) => show(name, waiting) }, roll, node) };
    } catch (error) {
      if (error instanceof ProblemError) return { name, problems: [...error.problems] };
      throw error;
    } finally {
      reasons.delete(name);
    }
  });
  return Promise.all(outcomes);
}

/** Rolls batch after batch, and stops after the first in which a node fails. Nodes without an outcome are untouched. */
export async function rollNodes(step: Step, { batches, ...roll }: RollInput): Promise<RollOutcome[]> {
  const outcomes: RollOutcome[] = [];
  for (const batch of batches) {
    const ended = await rollBatch(step, roll, batch, batches.length === 1 && batch.length === 1);
    outcomes.push(...ended);
    if (ended.some((outcome) => 'problems' in outcome)) break;
  }
  return outcomes;
}
