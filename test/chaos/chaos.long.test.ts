import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, test } from '@jest/globals';
import { planOf, VICTIMS } from './plan.js';

const MAIN = fileURLToPath(new URL('main.ts', import.meta.url));

test('three first boots, one for each Talos profile, survive the death of the worker, Temporal and the store', async () => {
  const running = promisify(execFile)(process.execPath, ['--import', 'tsx', MAIN, '--runs', '3', '--seed', '0']);
  const { stdout, stderr, code } = await running.catch((error) => error);
  expect(stdout + stderr).toMatch(/^3 runs, [3-9] kills, 0 runs with a fault\.$/m);
  for (const victim of VICTIMS) expect(stdout).toContain(`killed ${victim} in`);
  expect(code).toBeUndefined();
}, 600_000);

test.each(['backup', 'restore', 'remove', 'replace', 'destroy'])(
  'a %s survives the death of the worker and the store',
  async (job) => {
    const words = ['--import', 'tsx', MAIN, '--job', job, '--runs', '1', '--seed', '0'];
    const { stdout, stderr } = await promisify(execFile)(process.execPath, words).catch((error) => error);
    expect(stdout + stderr).toMatch(/^1 runs, [1-9] kills, 0 runs with a fault\.$/m);
    expect(stdout).toContain('killed worker in');
  },
  600_000,
);

test.each(['up', 'roll'])(
  'applyCluster, as the job %s, survives the death of the worker, the CLI, Temporal and the store',
  async (job) => {
    const words = ['--import', 'tsx', MAIN, '--job', job, '--runs', '3', '--seed', '0'];
    const { stdout, stderr } = await promisify(execFile)(process.execPath, words).catch((error) => error);
    expect(stdout + stderr).toMatch(/^3 runs, \d+ kills, 0 runs with a fault\.$/m);
    for (const victim of ['worker', 'cli']) expect(stdout).toContain(`killed ${victim} in`);
  },
  900_000,
);

test('an upgrade in each flow survives the death of the worker in every phase', async () => {
  const words = ['--import', 'tsx', MAIN, '--job', 'upgrade', '--runs', '2', '--seed', '0'];
  const { stdout, stderr } = await promisify(execFile)(process.execPath, words).catch((error) => error);
  expect(stdout + stderr).toMatch(/^2 runs, \d+ kills, 0 runs with a fault\.$/m);
  for (const phase of ['install', 'apiserver', 'controllers', 'kubelet', 'manifests'])
    expect(stdout).toContain(`worker in ${phase}`);
}, 600_000);

test('a rotation survives the death of the worker in every stage', async () => {
  const words = ['--import', 'tsx', MAIN, '--job', 'rotate', '--runs', '1', '--seed', '0'];
  const { stdout, stderr } = await promisify(execFile)(process.execPath, words).catch((error) => error);
  expect(stdout + stderr).toMatch(/^1 runs, \d+ kills, 0 runs with a fault\.$/m);
  for (const phase of ['issue-talos', 'restart', 'issue-k8s']) expect(stdout).toContain(`worker in ${phase}`);
}, 600_000);

test('a hundred seeds aim every victim at every phase', () => {
  const aims = Array.from({ length: 100 }, (_, seed) => planOf(seed).kills)
    .flat()
    .map(({ victim, phase }) => `${victim} ${phase}`);
  expect(new Set(aims).size).toBe(24);
});
