// What a run waits for between two turns: the gates, and its window.
import { CancellationScope, sleep } from '@temporalio/workflow';
import { WINDOW_PHASE } from '../domain/approval.js';
import { gateBudget } from '../domain/gates/judge.js';
import { invalidSpec } from '../domain/spec/parse.js';
import { fits } from './children.js';
import { withoutLock } from './run/lock.js';
import { Walk } from './walk.js';

/** Waits until the cluster has all that it had before the last turn. */
export async function settle(walk: Walk, step = walk.unsettled): Promise<void> {
  if (step === undefined) return;
  walk.run.phase('gates');
  const shown = {
    summary: 'Check that all is back since the last turn',
    waitingFor: 'the gates',
    budget: gateBudget(walk.spec),
  };
  await walk.act('passGates', shown, { closing: true }, step);
  walk.unsettled = undefined;
}

/** Leaves no node that would boot into a Talos whose turn has not come. Returns a sentence for each where that fails. */
export async function putAllBack(walk: Walk): Promise<string[]> {
  const step = walk.plan.steps.findIndex((it) => it.kind === 'update' && it.talos?.back);
  if (step < 0 || walk.step?.kind !== 'update') return [];
  walk.run.installedAhead.clear();
  const shown = {
    summary: 'Put the running Talos back where another was installed',
    waitingFor: 'the running Talos to be put back',
    budget: walk.spec.timeouts.converge,
  };
  return CancellationScope.nonCancellable(() =>
    walk
      .act('putAllBack', shown, {}, step)
      .catch(() => ['A node may have the new Talos on its disk. See: firstboot plan']),
  );
}

/** Returns false at once where a turn may begin. Otherwise it waits without the lock, plans again, and returns true. */
export async function awaitWindow(walk: Walk, step = walk.index): Promise<boolean> {
  const { run, spec, window } = walk;
  if (fits(window)) return false;
  const shown = { summary: 'Find the window', waitingFor: 'the window', budget: spec.timeouts.reach };
  const opening = await walk.act('findWindow', shown, { workMs: window.longestMs }, step);
  if (!opening) throw invalidSpec([{ path: ['roll', 'window'], message: 'never opens again' }]);
  window.closesAt = opening.closesAt;
  if (opening.opensAt <= Date.now()) return false;
  walk.warnings.push(...(await putAllBack(walk)));
  await settle(walk);
  const until = new Date(opening.opensAt).toISOString();
  const sleeping = (): Promise<void> => {
    walk.audit.note('window', `waited until ${until}`);
    run.phase(WINDOW_PHASE, `its window, which opens at ${until}`);
    return sleep(Math.max(1, opening.opensAt - Date.now()), { summary: 'Wait for the window' });
  };
  await withoutLock(walk, sleeping, { until, changed: [...walk.changed.keys()] });
  // A window that is shorter than a turn would otherwise never see one begin.
  window.longestMs = 0;
  await walk.planAgain({ stale: true });
  return true;
}
