import type { WorkflowHandle } from '@temporalio/client';
import { harness } from '../support/harness.js';
import type { Lab, LabOptions, NodeOptions } from '../support/lab.js';
import type { Service } from '../support/service.js';
import { apply } from '../workflows/apply/support.js';

export const { lab, service, ownService } = harness();

/** For a run that is to give up. */
export const SOON = { timeouts: { reach: '3s', converge: '5s', etcd: '5s' }, roll: { drainTimeout: '3s' } };

/** A running cluster with an applied record, whose machines have received nothing yet. */
export async function cluster(options: LabOptions, on?: Service): Promise<Lab> {
  const it = await lab({ running: true, ...options }, on);
  await apply(it);
  it.sim.journal.clear();
  return it;
}

export function undeclare(it: Lab, name: string): void {
  it.spec.nodes = it.spec.nodes.filter((node) => node.name !== name);
}

/** Declares a new machine under a node's name, at a new address. */
export async function declareNew(it: Lab, name: string, options?: NodeOptions) {
  const address = it.range.at(100 + it.sim.machines.length);
  const old = it.machine(name);
  undeclare(it, name);
  await it.addNode(name, { ...options, spec: { address, ...options?.spec } });
  return old;
}

export function start(it: Lab, type: string, fields: object, changes: object = {}): Promise<WorkflowHandle> {
  return it.service.start(type, { spec: { ...it.spec, ...changes }, ...fields }, it.id);
}

const runner =
  (type: string) =>
  async (it: Lab, node: string, fields: object = {}, changes: object = {}) =>
    (await start(it, type, { node, ...fields }, changes)).result();

export const remove = runner('removeNode');
export const replace = runner('replaceNode');

export async function destroy(it: Lab, fields: object = {}, changes: object = {}) {
  return (await start(it, 'destroyCluster', { confirm: it.name, ...fields }, changes)).result();
}

export function verify(it: Lab) {
  return it.service.run('verifyCluster', { cluster: it.name });
}

/** The changing calls that machines have received, each as its method and the machine's address. */
export function received(it: Lab): [method: string, machine: string][] {
  return it.sim.journal.changing.flatMap(({ api, method, machine }) => (api === 'talos' ? [[method, machine]] : []));
}

export function nodeNames(it: Lab): string[] {
  return [...it.sim.kubernetes().nodes.keys()].toSorted();
}

export function etcdMembers(it: Lab, through = 'cp1'): string[] {
  return it.machine(through).etcd.members.toSorted();
}
