import { expect, test } from '@jest/globals';
import { sites } from './support.js';

const { site, service } = sites();
const ROLE = 'node-role.kubernetes.io/db';

test('labels, annotations and taints reach each Node, and leave it when they leave the file', async () => {
  const { sim, place, file, run } = await site(() => [{}, {}, {}]);
  const up = async (content: object) => {
    const { spec, warnings } = await place.prepare(content);
    expect(warnings).toEqual([]);
    const { steps } = await run('planCluster', spec);
    const options = { taskQueue: service.taskQueue, workflowId: `cluster/${spec.cluster}` };
    await service.client.workflow.execute('applyCluster', { ...options, args: [spec, { yes: true }] });
    return steps.filter(({ kind }: { kind: string }) => kind === 'labels');
  };
  const nodeOf = (name: string) => sim.kubernetes().nodes.get(name)!;
  const own = {
    labels: { [ROLE]: null, rack: 1.5 },
    annotations: { note: 'a b' },
    taints: { dedicated: 'db:NoSchedule' },
  };
  const [cp1, w1, w2] = file.nodes;
  const roles = { worker: { labels: { rack: 'z' } } };

  expect(await up({ ...file, roles, nodes: [{ ...cp1, ...own }, { ...w1, ...own }, w2] })).toEqual([
    { kind: 'labels', nodes: ['w1'], changed: true },
  ]);
  const taint = { key: 'dedicated', value: 'db', effect: 'NoSchedule' };
  for (const name of ['cp1', 'w1'])
    expect(nodeOf(name)).toMatchObject({
      labels: { [ROLE]: '', rack: '1.5' },
      annotations: { note: 'a b' },
      taints: [taint],
    });
  expect(nodeOf('w2').labels).toMatchObject({ rack: 'z' });

  const others = { key: 'by-hand', effect: 'NoSchedule' };
  nodeOf('w1').taints.push(others);
  nodeOf('w1').labels['node-role.kubernetes.io/by-hand'] = '';
  await up({ ...file, nodes: [cp1, w1, { ...w2, taints: { late: 'PreferNoSchedule' } }] });
  expect(nodeOf('w1').labels).toEqual({ 'kubernetes.io/hostname': 'w1', 'node-role.kubernetes.io/by-hand': '' });
  expect([nodeOf('w1').annotations, nodeOf('w1').taints, nodeOf('cp1').taints]).toEqual([{}, [others], []]);
  expect(nodeOf('w2').taints).toEqual([{ key: 'late', effect: 'PreferNoSchedule' }]);
});
