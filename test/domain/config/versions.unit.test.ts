import { expect, test } from '@jest/globals';
import { refusedKubernetes } from '../../../src/domain/config/versions.js';

test.each([
  ['v1.9.5', 27, 32],
  ['v1.10.0', 28, 33],
  ['1.11', 29, 34],
  ['v1.12.6', 30, 35],
  ['v1.13.9', 31, 36],
  ['v1.14.0-rc.1', 32, 37],
])('Talos %s takes Kubernetes 1.%d to 1.%d', (talos, oldest, newest) => {
  const range = `1.${oldest} to 1.${newest}`;
  const verdicts = [oldest - 1, oldest, newest, newest + 1].map((minor) => refusedKubernetes(talos, `v1.${minor}.3`));
  expect(verdicts).toEqual([range, undefined, undefined, range]);
});
