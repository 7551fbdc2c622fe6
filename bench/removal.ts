import { QUICK_TIMES } from '../src/simulator/options.js';
import type { Lab } from '../test/support/lab.js';
import { TIMES, TO_CONVERGE_MS } from './floor.js';
import type { Figures, Stack } from './stack.js';

async function appliedCluster(stack: Stack, nodes: number): Promise<Lab> {
  const lab = await stack.lab(nodes, { running: true });
  const { client, taskQueue } = stack.service;
  await client.workflow.execute('applyCluster', { taskQueue, workflowId: lab.id, args: [lab.spec, { yes: true }] });
  return lab;
}

async function timed(stack: Stack, lab: Lab, type: string, fields: object, ownMs: number): Promise<Figures> {
  const began = performance.now();
  const run = await stack.service.start(type, { spec: lab.spec, ...fields }, lab.id);
  const usage = await stack.measure(() => run.result());
  const totalMs = performance.now() - began;
  return {
    'total s': totalMs / 1000,
    "the machines' own s": ownMs / 1000,
    "total over the machines' own": totalMs / ownMs,
    ...usage,
    ...(await stack.histories(run)),
  };
}

/** A dead control plane, against the time that a new machine takes to install, vote and serve the Kubernetes API. */
export async function replace(stack: Stack, nodes: number): Promise<Figures> {
  const lab = await appliedCluster(stack, nodes);
  lab.machine('cp3').powerOff();
  lab.spec.nodes = lab.spec.nodes.filter(({ name }) => name !== 'cp3');
  await lab.addNode('cp3', { spec: { address: lab.range.at(200) } });
  const ownMs = TO_CONVERGE_MS + TIMES.join + TIMES.etcdHealthy + TIMES.apiServer;
  return timed(stack, lab, 'replaceNode', { node: 'cp3' }, ownMs);
}

/** Against two resets in a row: the workers', then the control planes'. */
export async function destroy(stack: Stack, nodes: number): Promise<Figures> {
  const lab = await appliedCluster(stack, nodes);
  const ownMs = (nodes > 3 ? 2 : 1) * (QUICK_TIMES.shutdown + TIMES.reboot);
  return timed(stack, lab, 'destroyCluster', { confirm: lab.name }, ownMs);
}
