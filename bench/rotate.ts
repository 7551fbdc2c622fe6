import { rotateWithTalosctl, startRotation, storeNewKeys } from '../test/rotation/support.js';
import type { Lab } from '../test/support/lab.js';
import { TIMES } from './floor.js';
import type { Figures, Stack } from './stack.js';

/** A kubelet or an API server takes as long to restart as it takes to start at a boot. */
function runningLab(stack: Stack, nodes: number): Promise<Lab> {
  const times = { ...TIMES, kubelet: TIMES.services, staticPodStart: TIMES.apiServer };
  return stack.lab(nodes, { running: true, times });
}

export async function rotateCa(stack: Stack, count: number): Promise<Figures> {
  const { durationMs } = await rotateWithTalosctl(await runningLab(stack, count), stack.folder);
  return { 'talosctl rotate-ca, s': durationMs / 1000 };
}

/** A whole rotation. Only the stages of the two CAs are work that `talosctl rotate-ca` does too. */
export async function rotate(stack: Stack, nodes: number): Promise<Figures> {
  const lab = await runningLab(stack, nodes);
  await lab.boot();
  const began = performance.now();
  await storeNewKeys(lab);
  const stored = performance.now();
  const run = await startRotation(lab);
  const usage = await stack.measure(() => run.result());
  const ended = performance.now();
  const { events } = await run.fetchHistory();
  const seconds = events!.flatMap(
    ({
      eventTime,
      childWorkflowExecutionStartedEventAttributes: started,
      childWorkflowExecutionCompletedEventAttributes: completed,
    }) => ((started ?? completed) ? Number(eventTime!.seconds) + eventTime!.nanos! / 1e9 : []),
  );
  const reboots = seconds.at(-1)! - seconds[0]!;
  return {
    'total s': (ended - began) / 1000,
    'storing the keys, s': (stored - began) / 1000,
    'the reboots, s': reboots,
    'all but the reboots, s': (ended - began) / 1000 - reboots,
    ...usage,
    ...(await stack.histories(run)),
  };
}
