import { Longhorn } from '../src/simulator/kubernetes/longhorn.js';
import type { Figures, Stack } from './stack.js';

const NODES = 20;
const PODS_A_WORKLOAD = 5;

/** One node's reboot in a cluster with that many pods, and a tenth as many Longhorn volumes of three replicas. */
export async function gates(stack: Stack, pods: number): Promise<Figures> {
  const lab = await stack.lab(NODES, { running: true, times: {} });
  const state = lab.sim.kubernetes();
  const workerOf = (index: number): string => `w${(index % (NODES - 3)) + 1}`;
  for (let index = 0; index < pods; index += 1) state.addPod({ name: `pod-${index}`, node: workerOf(index) });
  for (let index = 0; index < pods / PODS_A_WORKLOAD; index += 1) {
    const counts = { spec: { replicas: PODS_A_WORKLOAD }, status: { availableReplicas: PODS_A_WORKLOAD } };
    state.put({ apiVersion: 'apps/v1', kind: 'Deployment', metadata: { name: `app-${index}` }, ...counts }, 'default');
  }
  const longhorn = new Longhorn(state, 0);
  for (let index = 0; index < pods / 10; index += 1)
    longhorn.addVolume(
      `pvc-${index}`,
      [0, 1, 2].map((it) => workerOf(index + it)),
    );
  // The volumes stay healthy, so each check is one look, and the simulator's own work on them is left out.
  longhorn.reconcile();
  state.operators.length = 0;

  const run = await stack.service.start('rebootCluster', { spec: lab.spec, nodes: ['w1'] }, lab.id);
  await run.result();
  const events = (await run.fetchHistory()).events ?? [];
  const secondsAt = ({ eventTime }: (typeof events)[number]): number =>
    Number(eventTime?.seconds) + (eventTime?.nanos ?? 0) / 1e9;
  const took = (name: string): number[] =>
    events.flatMap((end) => {
      const start = events[Number(end.activityTaskCompletedEventAttributes?.scheduledEventId) - 1];
      return start?.activityTaskScheduledEventAttributes?.activityType?.name === name
        ? secondsAt(end) - secondsAt(start)
        : [];
    });
  return {
    'the slower check of the gates, s': Math.max(...took('passGates')),
    'the plan, s': Math.max(...took('makePlan')),
  };
}
