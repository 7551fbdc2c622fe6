import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { Metrics } from '../../src/adapters/metrics.js';
import { reportOf, resultOf } from '../../src/domain/verify/report.js';

function promtool(args: string[], input?: string): { status: number | null; output: string } {
  const { status, stdout, stderr } = spawnSync('promtool', args, { input, encoding: 'utf8' });
  return { status, output: `${stdout}${stderr}`.trim() };
}

test('promtool accepts the alert rules, and they fire as their unit tests say', () => {
  expect(promtool(['check', 'rules', '--lint-fatal', 'deploy/alerts.yml'])).toMatchObject({ status: 0 });
  expect(promtool(['test', 'rules', 'test/deploy/alerts.promtool.yml'])).toEqual({
    status: 0,
    output: expect.stringContaining('SUCCESS'),
  });
});

test('the worker exports every metric that the rules read, in a form that promtool accepts', async () => {
  const metrics = new Metrics();
  const expiry = {
    credential: 'kubeconfig',
    notBefore: '2030-01-01T00:00:00Z',
    notAfter: '2031-01-01T00:00:00Z',
  } as const;
  const backup = { everyMs: 3_600_000 };
  metrics.recordReport({ ...reportOf('lab', Date.now(), [resultOf('nodes', [])], [expiry]), backup });
  metrics.recordUndelivered('lab', 0);
  const text = await metrics.registry.metrics();

  expect(promtool(['check', 'metrics'], text)).toEqual({ status: 0, output: '' });
  const read = new Set(readFileSync('deploy/alerts.yml', 'utf8').match(/(?<![:\w])firstboot_\w+/g));
  expect(read.size).toBeGreaterThan(4);
  expect([...read].filter((name) => !new RegExp(`^${name}[{ ]`, 'm').test(text))).toEqual([]);
});
