import { QUICK_TIMES } from '../src/simulator/options.js';
import type { Lab, LabOptions } from '../test/support/lab.js';
import { pinVersions, plainInstaller, runningAt, talosOf } from '../test/workflows/upgrade/support.js';
import { TIMES } from './floor.js';
import { timeAway } from './roll.js';
import type { Figures, Stack } from './stack.js';

export const FROM = { installer: plainInstaller('v1.13.9'), kubernetes: 'v1.35.2' };
export const TALOS = 'v1.13.10';

export function labOf(stack: Stack, nodes: number, options: LabOptions = {}): Promise<Lab> {
  return stack.lab(nodes, runningAt(FROM, { controlPlanes: 3, workers: nodes - 3, ...options }));
}

export function assertUpgraded(lab: Lab): void {
  const behind = talosOf(lab).filter((version) => version !== TALOS).length;
  if (behind > 0) throw new Error(`${behind} nodes were not upgraded.`);
}

async function upgraded(stack: Stack, lab: Lab, kubernetes: string): Promise<Figures> {
  await pinVersions(lab, { installer: plainInstaller(TALOS), kubernetes });
  const { client, taskQueue } = stack.service;
  const began = performance.now();
  const args = [lab.spec, { yes: true }];
  const run = await client.workflow.start('applyCluster', { taskQueue, workflowId: lab.id, args });
  const usage = await stack.measure(() => run.result());
  const seconds = (performance.now() - began) / 1000;
  assertUpgraded(lab);
  return { 'total s': seconds, ...usage, ...(await stack.histories(run)) };
}

/** Another Talos on every node, one at a time, against the time that the machines take to install it and be back. */
export async function upgrade(stack: Stack, nodes: number, soak?: string): Promise<Figures> {
  const lab = await labOf(stack, nodes, { spec: { roll: { soak } } });
  const away: Promise<number>[] = [];
  for (const { name, address } of lab.spec.nodes)
    lab.sim.intercept({ method: 'Reboot', machine: address, before: () => void away.push(timeAway(lab, name)) });
  const figures = await upgraded(stack, lab, FROM.kubernetes);
  if (away.length !== nodes) throw new Error(`${away.length} reboots for ${nodes} nodes.`);
  // The run ends once kube-proxy, CoreDNS and Flannel have rolled out, which a patch leaves as they are.
  const own = (await Promise.all(away)).reduce((sum, ms) => sum + ms + TIMES.install, 0) / 1000;
  return { "the machines' own s": own, "total over the machines' own": figures['total s']! / own, ...figures };
}

/** Talos and Kubernetes on quick machines, in the largest batches, which give the longest history of a group. */
export async function upgradeHistory(stack: Stack, nodes: number): Promise<Figures> {
  const lab = await labOf(stack, nodes, { times: QUICK_TIMES, spec: { roll: { workerBatch: 100 } } });
  return upgraded(stack, lab, 'v1.36.1');
}
