import { expect, test } from '@jest/globals';
import { undeclaredWarning } from '../../src/domain/readiness.js';

const member = (name: string, address: string, clusterAddress = address) =>
  ({ name, address, clusterAddress, role: 'worker' }) as const;
const declared = [member('w1', '192.0.2.21', '10.210.0.4')];

test('a reset is advised only for a Node whose machine the spec does not declare', () => {
  expect(undeclaredWarning(member('stray', '192.0.2.99'), declared)).toContain('firstboot remove stray');
  for (const address of ['192.0.2.21', '10.210.0.4']) {
    const warning = undeclaredWarning(member('old-name', address), declared);
    expect(warning).toContain('kubectl delete node old-name');
    expect(warning).not.toContain('reset');
  }
});
