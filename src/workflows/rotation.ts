// The steps of a rotation that are more than one activity.
import { sleep } from '@temporalio/workflow';
import { toMs } from '../domain/duration.js';
import type { KeysStep } from '../domain/plan/steps.js';
import { listOf } from '../domain/problems.js';
import { stageWords } from '../domain/rotation/describe.js';
import { awaitWindow } from './between.js';
import { withoutLock } from './run/lock.js';
import { Walk } from './walk.js';

/** A rotation begins in its window, and then goes on to its end. */
export async function sendKeys(walk: Walk, step: KeysStep): Promise<number | void> {
  const [{ run, spec }, { stage, batches }] = [walk, step];
  if (stage.startsWith('accept-') && (await awaitWindow(walk))) return 0;
  walk.ignoreWindow();
  run.phase(stage.replace('-', ' '));
  const { reach, converge } = spec.timeouts;
  await walk.act('beginStage', { summary: `Record the stage ${stage}`, waitingFor: 'the store', budget: reach });
  for (const [batch, names] of batches.entries()) {
    const summary = `${stageWords(step).action} ${listOf(names)}`;
    const budget = `${Math.ceil(names.length / 10) * toMs(converge)}ms`;
    await walk.act('sendStage', { summary, waitingFor: `${listOf(names)} to take the stage`, budget }, { batch });
  }
}

/** Other commands refuse meanwhile, so the lock is not needed. */
export async function awaitTokens(walk: Walk): Promise<number | void> {
  const { run, spec } = walk;
  const shown = {
    summary: "Find the longest life of a pod's token",
    waitingFor: 'the list of pods',
    budget: spec.timeouts.reach,
  };
  const renewedAt = await walk.act('tokensRenewedAt', shown);
  if (renewedAt <= Date.now()) return;
  const until = new Date(renewedAt).toISOString();
  run.phase('tokens', `every pod's token to be renewed, by ${until}`);
  await withoutLock(walk, () => sleep(Math.max(1, renewedAt - Date.now()), { summary: 'Wait for the tokens' }));
  await walk.planAgain();
  return 0;
}
