import { execFile } from 'node:child_process';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, test } from '@jest/globals';
import { parse, stringify } from 'yaml';
import { validityOf } from '../../../src/adapters/credentials/certificates.js';
import { BACKDATING_MS } from '../../../src/adapters/credentials/issue.js';
import { parseTalosconfig, type Talosconfig } from '../../../src/adapters/credentials/talosconfig.js';
import { toMs } from '../../../src/domain/duration.js';
import { parseSpec } from '../../../src/domain/spec/parse.js';
import { issueTalosconfig } from '../../../src/credentials/issue.js';
import { clusterConfigs } from '../../support/configs.js';
import { failureOf } from '../../support/harness.js';
import type { Lab } from '../../support/lab.js';
import { lab, service } from './shared.js';
import { adopted, agedClient, agedKubeconfig, verify } from './support.js';
import { clis } from '../../support/cli.js';
import { connectKubernetes } from '../../../src/adapters/kubernetes/api.js';
import { parseKubeconfig } from '../../../src/adapters/credentials/kubeconfig.js';

const newCli = clis();
const renew = (it: Lab, changes = {}) => service.run('renewCredentials', { ...it.spec, ...changes });
const mintings = (it: Lab): number => it.sim.journal.calls.filter(({ method }) => method === 'Kubeconfig').length;

/** Stores both credentials as some days into a life of 100, each beside a context and a field of somebody else's. */
async function age(it: Lab, days: number): Promise<void> {
  const talosconfig = parse(it.configs.talosconfig);
  Object.assign(talosconfig.contexts[it.name], agedClient(it, 'os', days), { endpoints: ['talos.example.com'] });
  talosconfig.contexts.other = { endpoints: ['other.example.com'] };
  await it.put('talosconfig', { config: `# Ours.\n${stringify(talosconfig)}`, owner: 'platform' });
  await it.put('kubeconfig', { kubeconfig: agedKubeconfig(it, days), owner: 'platform' });
}

test.concurrent('credentials are renewed once when due, and all else in their keys is kept', async () => {
  const it = await adopted(lab({ running: true }));
  await age(it, 60);
  const before = await Promise.all([it.get('talosconfig'), it.get('kubeconfig')]);
  expect(await renew(it)).toMatchObject({ talosconfig: { action: 'unchanged' }, kubeconfig: { action: 'unchanged' } });
  expect([await it.get('talosconfig'), await it.get('kubeconfig'), it.sim.journal.calls]).toEqual([...before, []]);

  await age(it, 95);
  expect((await verify(it)).state).toBe('degraded');
  const result = await renew(it);
  expect(result).toMatchObject({ talosconfig: { action: 'renewed' }, kubeconfig: { action: 'renewed' } });
  expect(Math.round((Date.parse(result.talosconfig.notAfter) - Date.now()) / toMs('1d'))).toBe(100);
  expect(await it.get('talosconfig')).toEqual({
    config: expect.stringMatching(/^# Ours\.\n.*talos\.example\.com.*other\.example\.com/s),
    owner: 'platform',
    version: before[0].version + 2,
  });
  expect(await it.get('kubeconfig')).toEqual({
    kubeconfig: expect.stringContaining('token: theirs'),
    owner: 'platform',
    version: before[1].version + 2,
  });

  expect(await renew(it)).toMatchObject({ talosconfig: { action: 'unchanged' }, kubeconfig: { action: 'unchanged' } });
  expect([mintings(it), (await verify(it)).state]).toEqual([1, 'healthy']);
});

test.concurrent.each([
  'the secrets bundle',
  'the pinned config',
  'the pinned config, past a bundle of another cluster',
])('an expired talosconfig is recovered from %s', async (source) => {
  const it = await adopted(lab({ running: true }));
  await it.put('talosconfig', { talosconfig: it.configs.talosconfigFor({ lifetimeMs: -1000 }) });
  if (source.endsWith('another cluster'))
    await it.put('secrets', { secrets: clusterConfigs({ endpoint: it.range.at(251) }).secrets });
  if (source === 'the secrets bundle') {
    await it.put('secrets', { secrets: it.configs.secrets });
    await it.put('nodes/cp1', { config: 'no longer the pin' });
  }

  expect(await renew(it)).toMatchObject({ talosconfig: { action: 'recovered' }, kubeconfig: { action: 'unchanged' } });
  expect((await verify(it)).state).toBe('healthy');
});

test.concurrent(
  'a new credential that does not work is not stored, is minted only once, and does not hold up the other',
  async () => {
    const it = await adopted(lab({ running: true }));
    await age(it, 80);
    const [talosconfig, { version }] = await Promise.all([it.get('talosconfig'), it.get('kubeconfig')]);
    const remove = it.sim.intercept({
      method: 'cosi.Get',
      before: () => ({ code: 'PermissionDenied', message: 'not authorized' }),
    });
    expect(await failureOf(renew(it, { timeouts: { reach: '1ms' } }))).toMatchObject({
      type: 'RenewalFailed',
      message: expect.stringContaining('not authorized'),
    });
    expect([await it.get('talosconfig'), (await it.get('kubeconfig')).version]).toEqual([talosconfig, version + 1]);

    remove();
    await age(it, 80);
    const kubeconfig = await it.get('kubeconfig');
    it.sim.journal.clear();
    await it.sim.setKubernetesApi('off');
    expect(await failureOf(renew(it, { timeouts: { reach: '2s' } }))).toMatchObject({
      type: 'RenewalFailed',
      message: expect.stringContaining('connection refused'),
    });
    expect([await it.get('kubeconfig'), mintings(it)]).toEqual([kubeconfig, 1]);
  },
);

test.concurrent(
  "a kubeconfig that somebody stores during the renewal wins, and another cluster's talosconfig is left",
  async () => {
    const it = await adopted(lab({ running: true }));
    const { kubeconfig } = await it.get('kubeconfig');
    await age(it, 80);
    it.sim.intercept({ method: 'Kubeconfig', before: () => it.put('kubeconfig', { kubeconfig }) });
    expect((await renew(it)).kubeconfig.action).toBe('unchanged');
    expect((await it.get('kubeconfig')).kubeconfig).toBe(kubeconfig);

    const talosconfig = clusterConfigs({ endpoint: it.range.at(251) }).talosconfigFor({ lifetimeMs: -1000 });
    await it.put('talosconfig', { talosconfig });
    expect(await failureOf(renew(it))).toMatchObject({
      type: 'InvalidConfig',
      message: expect.stringContaining('belongs to another cluster'),
    });
    expect((await it.get('talosconfig')).talosconfig).toBe(talosconfig);
  },
);

test.concurrent('no first kubeconfig is stored, since it would stand for a bootstrap', async () => {
  const it = await lab({ configured: true });
  expect((await failureOf(renew(it))).problems).toMatchObject([
    { type: 'SecretMissing', next: expect.stringContaining('firstboot up') },
  ]);
  expect(await it.get('kubeconfig')).toBeUndefined();
});

test.concurrent('a kubeconfig is renewed although the store has moved past the pins', async () => {
  const it = await adopted(lab({ running: true }));
  await it.put('kubeconfig', { kubeconfig: agedKubeconfig(it, 80) });
  await it.put('nodes/cp1', { config: 'no longer the pin' });
  expect((await renew(it)).kubeconfig.action).toBe('renewed');
});

test.concurrent(
  "a person's talosconfig has the role and lifetime that were asked for, with the real talosctl",
  async () => {
    const it = await lab({ running: true });
    const request = {
      store: service.store,
      spec: parseSpec(it.spec),
      roles: ['os:reader'],
      ttlMs: toMs('1h'),
      by: 'me',
    };
    const text = await issueTalosconfig(request);
    const file = join(service.home, `${it.name}.talosconfig`);
    await writeFile(file, text);
    const get = (type: string) =>
      promisify(execFile)('talosctl', ['--talosconfig', file, '--nodes', it.node('cp1').address, 'get', type]);

    expect((await get('machinestatus')).stdout).toContain('running');
    await expect(get('machineconfig')).rejects.toThrow('not authorized');
    const { notBefore, notAfter } = validityOf((parseTalosconfig(text) as Talosconfig).client);
    expect(notAfter - notBefore).toBe(toMs('1h') + BACKDATING_MS);
    await expect(issueTalosconfig({ ...request, roles: ['root'] })).rejects.toThrow('Each role must be one of');
    await expect(issueTalosconfig({ ...request, ttlMs: toMs('soon') })).rejects.toThrow('The lifetime must be');
  },
);

test.concurrent(
  'a short-lived kubeconfig works as its user, leaves the stored one, and is in the history',
  async () => {
    const it = await adopted(lab({ running: true }));
    const cli = newCli(service.env);
    cli.write('spec.json', JSON.stringify(it.spec));
    const stored = await it.get('kubeconfig');
    const { stdout } = await cli.run([
      'kubeconfig',
      'spec.json',
      '--user',
      'on call',
      '--group',
      'a,b',
      '#c',
      '--ttl',
      '2h',
    ]);
    const issued = parseKubeconfig(stdout);
    const api = connectKubernetes(issued, { timeoutMs: 10_000 });
    expect((await api.request('/api/v1/nodes').finally(() => api.close())).ok).toBe(true);
    const { notBefore, notAfter } = validityOf(issued.client);
    expect([issued.client.toLegacyObject().subject, notAfter - notBefore, await it.get('kubeconfig')]).toEqual([
      { O: ['a,b', '#c'], CN: 'on call' },
      toMs('2h') + BACKDATING_MS,
      stored,
    ]);
    const { records } = JSON.parse((await cli.run(['history', 'spec.json', '--json'])).stdout);
    expect(records.at(-1)).toMatchObject({ workflow: 'kubeconfig', notes: { user: 'on call', groups: 'a,b, #c' } });
    expect(Date.parse(records.at(-1).notes.until) - notAfter).toBeLessThan(1000);
  },
);
