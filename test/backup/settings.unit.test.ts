import { expect, test } from '@jest/globals';
import { errorsInClusterFile, parseClusterFile } from '../../src/cluster-file/read.js';
import { checkSpec } from '../../src/domain/spec/parse.js';

const FILE = `cluster: lab
endpoint: https://192.0.2.11:6443
talosVersion: v1.12.7
kubernetesVersion: v1.34.3
installDisk: /dev/sda
nodes: [{ name: cp1, role: controlplane, address: 192.0.2.11 }]
`;

test.each(['false', 'off'])('backup: %s turns snapshots off', (word) => {
  expect(parseClusterFile(`${FILE}backup: ${word}\n`, 'cluster.yaml').content.backup).toBe(false);
});

test.each([
  ['\n  keep:\n    last: many', /^cluster.yaml:9:11: backup.keep.last must be a /],
  ['\n  to: backups', /^cluster.yaml:8:7: backup.to must be s3:/],
  ['\n  evry: 1h', /^cluster.yaml:8:3: .*Did you mean "every"/],
  [' true', /^cluster.yaml:7:9: backup must be false, or a map/],
])('the mistake %j in the backup block is reported at its line', (block, message) => {
  expect(errorsInClusterFile(`${FILE}backup:${block}\n`, 'cluster.yaml')).toEqual([expect.stringMatching(message)]);
});

test('a spec that a program wrote is told which field of its backup block is wrong', () => {
  const nodes = [{ name: 'cp1', role: 'controlplane', address: '192.0.2.11', configDigest: 'a'.repeat(64) }];
  expect(checkSpec({ cluster: 'lab', nodes, backup: { keep: { last: 'many' }, evry: '1h' } })).toMatchObject({
    issues: [{ path: ['backup', 'keep', 'last'] }, { path: ['backup', 'evry'], message: 'is not a known field' }],
  });
});
