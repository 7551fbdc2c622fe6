import { expect, test } from '@jest/globals';
import { labelRoutes } from '../../src/cluster-file/labels.js';
import { errorsInClusterFile, parseClusterFile } from '../../src/cluster-file/read.js';

const file = (fields: string): string =>
  `cluster: lab\nnodes:\n  - {name: cp1, role: controlplane, address: 192.0.2.11, config: cp1.yaml, ${fields}}\n`;

test('values stay as they were written, and all go through the API where the config is already rendered', () => {
  const { content } = parseClusterFile(file('labels: {a: 1.30, b: yes, c: }'), 'cluster.yaml');
  expect(labelRoutes(content.nodes[0]!)).toEqual({
    config: {},
    api: { labels: { a: '1.30', b: 'yes', c: '' } },
  });
});

test.each([
  ['labels: {"a b": c}', 'is not a key that Kubernetes takes'],
  ['annotations: {talos-firstboot/owned: c}', 'is not a key that Kubernetes takes'],
  ['labels: {a: "b c"}', 'labels.a must be at most 63 letters'],
  ['labels: [a=b]', 'labels must be a map'],
  ['taints: {a: b}', 'taints.a must be value:effect'],
])('%s is refused', (fields, reason) => {
  expect(errorsInClusterFile(file(fields), 'cluster.yaml')).toEqual([expect.stringContaining(reason)]);
});
