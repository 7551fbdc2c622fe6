// Progress: once the faults have stopped, an operator who does what each failure says ends with one healthy cluster.
import type { Problem, ProblemType } from '../../src/domain/problems.js';
import { inputFor } from './inputs.js';
import type { Play, Run } from './play.js';

const MOST_ROUNDS = 6;

/** The failures that it took, in order. Throws where a failure's advice leads nowhere. */
export async function recover(play: Play): Promise<ProblemType[]> {
  const { machines, clock } = play.world;
  const input = inputFor(
    machines.all,
    machines.all.find(({ name }) => name === play.input.spec.bootstrapNode)!,
  );
  const failures: ProblemType[] = [];
  const outcome = async (run: Run): Promise<Problem | undefined> => {
    await clock.drain();
    if (run.problem) failures.push(run.problem.type);
    return run.problem;
  };

  async function follow({ type, next }: Problem): Promise<void> {
    const generation = /firstboot retire .*expectedGeneration (\d+)/.exec(next)?.[1];
    const reboot = /talosctl reboot -e (\S+)/.exec(next)?.[1];
    const kept = type === 'SplitBrain' ? machines.onDisk()[0] : undefined;
    const snapshot = type === 'RestoreFailed' && /firstboot restore --snapshot (\w+)/.exec(next)?.[1];
    if (snapshot) {
      await outcome(play.restore(input, { snapshot, replaceRunning: true }));
    } else if (generation) {
      const refusal = await outcome(play.retire(input, Number(generation)));
      if (refusal) await follow(refusal);
    } else if (reboot) machines.restart(machines.at(reboot), 'off', 0);
    else if (/talosctl reset|restore their quorum/.test(next)) {
      // A quorum that is still lost when every machine is back is lost for good.
      for (const machine of machines.all) if (machine.data && machine.data !== kept) machines.wipe(machine, 0);
    } else throw new Error(`${type} names no way out: ${next}`);
    await clock.drain();
  }

  machines.slowestStart = 5000;
  for (let round = 0; round < MOST_ROUNDS; round += 1) {
    const problem = await outcome(play.boot(input));
    if (problem) await follow(problem);
    else if (machines.all.some((machine) => machines.isHealthy(machine))) return failures;
    else throw new Error('A run succeeded with no healthy etcd.');
  }
  throw new Error(`The advice goes round in circles: ${failures.join(', ')}`);
}
