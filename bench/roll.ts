import { setTimeout as sleep } from 'node:timers/promises';
import type { Lab } from '../test/support/lab.js';
import type { Figures, Stack } from './stack.js';

const NEEDS_REBOOT = { machine: { env: { ROLLED: 'yes' } } };
const LOOK_MS = 20;

/** From its reboot call until it is Ready in its new boot and, as a control plane, healthy in etcd and serving its API. */
export async function timeAway(lab: Lab, name: string): Promise<number> {
  const machine = lab.machine(name);
  const [began, { bootId }] = [performance.now(), machine];
  const isBack = (): boolean =>
    machine.bootId !== bootId &&
    machine.converged &&
    machine.nodeReady &&
    lab.sim.kubernetes().node(machine.hostname).bootId === machine.bootId &&
    (lab.node(name).role === 'worker' || (machine.etcd.healthy && machine.etcd.apiServerUp));
  while (!isBack()) await sleep(LOOK_MS);
  return performance.now() - began;
}

/** A change that reboots every node, one at a time, against the time that the machines themselves are away. */
export async function roll(stack: Stack, nodes: number): Promise<Figures> {
  const lab = await stack.lab(nodes, { running: true });
  const away: Promise<number>[] = [];
  for (const { name, address } of lab.spec.nodes) {
    await lab.pin(name, lab.config(name, { patch: NEEDS_REBOOT }));
    lab.sim.intercept({ method: 'Reboot', machine: address, before: () => void away.push(timeAway(lab, name)) });
  }
  const { client, taskQueue } = stack.service;
  const began = performance.now();
  const run = await client.workflow.start('applyCluster', {
    taskQueue,
    workflowId: lab.id,
    args: [lab.spec, { yes: true }],
  });
  const usage = await stack.measure(() => run.result());
  const totalMs = performance.now() - began;
  const ownMs = (await Promise.all(away)).reduce((sum, ms) => sum + ms, 0);
  if (away.length !== nodes) throw new Error(`${away.length} reboots for ${nodes} nodes.`);
  return {
    'total s': totalMs / 1000,
    "the machines' own s": ownMs / 1000,
    "total over the machines' own": totalMs / ownMs,
    ...usage,
    ...(await stack.histories(run)),
  };
}
