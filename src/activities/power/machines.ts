// Powers machines off, and waits for them to be back.
import { mapBounded, NODES_AT_ONCE } from '../../adapters/each.js';
import { SharedConnection } from '../../adapters/talos/shared-connection.js';
import { adviceOnAbsence } from '../../domain/hold.js';
import { describeHardware, sameHardware } from '../../domain/identity.js';
import { isUp, type Machine } from '../../domain/machine.js';
import { foreignProblem } from '../../domain/plan/nodes.js';
import { type KnownNode, type StepOf, stepsOf } from '../../domain/plan/steps.js';
import { listOf, nodeProblem, type Problem, ProblemError } from '../../domain/problems.js';
import { shellWord } from '../../domain/shell-word.js';
import type { NodeRef } from '../../domain/spec/views.js';
import { MOST_NAMED } from '../../domain/status.js';
import { type Cluster, dial, type PlannedCluster } from '../cluster.js';
import { guardedCall, guardQuorum } from '../guard.js';
import { readMachine } from '../machine.js';
import { stopwatch } from '../runtime/context.js';
import { type Look, poll } from '../runtime/poll.js';

/** Looks at each node until it gives no further reason to wait. */
export function pollNodes(
  cluster: Cluster,
  nodes: readonly KnownNode[],
  look: (node: KnownNode) => Promise<string | undefined>,
  advice: (node: KnownNode) => string,
): Promise<void> {
  let left = nodes.map((node) => ({ node, reason: '' }));
  return poll(cluster, { budget: cluster.spec.timeouts.converge }, async (): Promise<Look<void>> => {
    const looks = await mapBounded(left, NODES_AT_ONCE, async ({ node }) => ({
      node,
      reason: (await look(node)) ?? '',
    }));
    left = looks.filter(({ reason }) => reason);
    const [first, ...rest] = left;
    if (!first) return { done: undefined };
    const problem = ({ node, reason }: typeof first, waited: string): Problem =>
      nodeProblem('ConvergenceTimeout', node, `was awaited for ${waited}: ${reason}`, advice(node));
    return {
      reason: listOf(left.map(({ node }) => node.name)),
      nodes: left.slice(0, MOST_NAMED).map(({ node, reason }) => [node.name, reason]),
      timeout: (waited) => [problem(first, waited), ...rest.map((it) => problem(it, waited))],
    };
  });
}

/** Throws where another machine answers than the plan showed. */
async function readOwn(cluster: Cluster, node: KnownNode, connection: SharedConnection): Promise<Machine> {
  const { machine } = await readMachine(cluster, node.address, connection, node);
  if (machine.state === 'foreign') throw new ProblemError(foreignProblem(node));
  if (machine.state !== 'running' || !node.hardware || sameHardware(machine.hardware, node.hardware)) return machine;
  const evidence = `is not the machine that answers there: expected ${describeHardware(node.hardware)}, found ${describeHardware(machine.hardware)}`;
  throw new ProblemError(
    nodeProblem(
      'WrongMachine',
      node,
      evidence,
      `Check the DHCP leases, then start again. To go on without it, run: firstboot hold ${shellWord(node.name)}`,
    ),
  );
}

/** The control planes whose votes count. */
export function votersOf({ plan }: PlannedCluster): NodeRef[] {
  return plan.nodes.filter(({ role, state }) => role === 'controlplane' && state === 'configured');
}

/** A shutdown whose reply was lost shows within this time. */
const RESEND_MS = 2000;

/** A machine counts as off once it has been sent the call and its API is gone, which Talos stops last. */
export function powerOff(cluster: PlannedCluster, { nodes }: StepOf<'powerOff'>): Promise<void> {
  const { memo, plan } = cluster;
  const keepsQuorum = stepsOf(plan.steps, 'hold').some(({ running }) => running);
  const look = async (node: KnownNode, connection: SharedConnection): Promise<string | undefined> => {
    const machine = await readOwn(cluster, node, connection);
    if (machine.state === 'silent' && memo[node.address] !== undefined) return undefined;
    if (machine.state !== 'running') return 'reason' in machine ? `its Talos API: ${machine.reason}` : undefined;
    if (!isUp(machine.stage)) return `it to leave the stage "${machine.stage}"`;
    if (cluster.now() < Number(memo[node.address] ?? 0) + RESEND_MS) return 'it to begin its shutdown';
    const guarded = keepsQuorum && node.role === 'controlplane';
    const age = guarded ? stopwatch(cluster) : undefined;
    const risk = guarded && (await guardQuorum(cluster, node, votersOf(cluster), true));
    if (risk) return risk.reason;
    // It goes over the connection on which the machine has told its identity. The applied record has it as absent already.
    const target = { ...(await dial(cluster, node.address, node.role)), connection };
    const result = await guardedCall(cluster, {
      age,
      record: () => Promise.resolve(true),
      call: () => cluster.talos.shutdown(target),
    });
    if (!('sent' in result)) return 'a look at the control planes that is recent enough to act on';
    if (result.sent.outcome !== 'refused') memo[node.address] = cluster.now();
    return result.sent.outcome === 'accepted'
      ? 'it to begin its shutdown'
      : `it to take the shutdown: ${result.sent.reason}`;
  };
  return pollNodes(
    cluster,
    nodes,
    (node) => SharedConnection.during((connection) => look(node, connection)),
    () => 'If it hangs, as on network storage, power it off by hand. Then run the command again.',
  );
}

export function awaitMachines(cluster: PlannedCluster, { nodes }: StepOf<'awaitMachines'>): Promise<void> {
  const look = async (node: KnownNode): Promise<string | undefined> => {
    const machine = await SharedConnection.during((connection) => readOwn(cluster, node, connection));
    if (machine.state === 'running')
      return isUp(machine.stage) ? undefined : `it to leave the stage "${machine.stage}"`;
    return 'reason' in machine
      ? `its Talos API: ${machine.reason}`
      : 'it to boot from its disk, as it is in maintenance mode';
  };
  return pollNodes(cluster, nodes, look, (node) => adviceOnAbsence(cluster.plan.command, node));
}
