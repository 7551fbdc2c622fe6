import { expect, test } from '@jest/globals';
import { provisionSteps } from '../../src/domain/plan/apply.js';
import type { NodePlan } from '../../src/domain/plan/plan.js';
import { withinPayload } from '../../src/domain/plan/size.js';

const volumes = Array.from({ length: 8 }, (_, n) => ({
  label: `ceph-data-${n}`,
  filesystem: 'lvm2-pv',
  sizeBytes: 48e10,
}));

function planOf(servers: number) {
  const nodes = Array.from({ length: servers }, (_, n): NodePlan => ({
    name: `rack-${n}-worker`,
    address: `2001:db8:100::${n}`,
    answersAt: `2001:db8:100::${n}`,
    role: 'worker',
    state: 'maintenance',
    action: 'apply',
    identity: {
      uuid: 'u'.repeat(36),
      serial: 's'.repeat(20),
      macs: Array(4).fill('52:54:00:00:00:00'),
      certFingerprint: 'f'.repeat(44),
      certIssuer: 'i'.repeat(40),
    },
    disk: {
      path: '/dev/nvme0n1',
      sizeBytes: 384e10,
      model: 'm'.repeat(30),
      serial: 's'.repeat(20),
      wwid: 'w'.repeat(36),
      transport: 'nvme',
      contents: { holds: 'data', volumes, more: 2 },
    },
  }));
  return { nodes, steps: provisionSteps(nodes) };
}

test("the plan of a thousand used servers fits Temporal's payload, and still says that each disk holds data", () => {
  const plan = planOf(1000);
  expect(JSON.stringify(plan).length).toBeGreaterThan(2 ** 21);
  const fitted = withinPayload(plan);
  expect(JSON.stringify(fitted).length).toBeLessThan(1.5e6);
  expect(fitted.steps[999]).toMatchObject({ disk: { serial: 's'.repeat(20), contents: { holds: 'data' } } });
  expect(fitted.nodes[0]?.disk?.contents).toEqual({ holds: 'data', volumes: [], more: 10 });
});

test('a plan that fits lists every partition', () => {
  expect(withinPayload(planOf(500))).toEqual(planOf(500));
});
