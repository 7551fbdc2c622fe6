import { cpSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { readPinnedConfig, readPinnedManifest } from '../../src/activities/secrets.js';
import { digestOf } from '../../src/adapters/digest.js';
import { openStore } from '../../src/adapters/store/open.js';
import { requirePrepared } from '../../src/adapters/store/prepared.js';
import type { Spec } from '../../src/domain/spec/schema.js';
import { commit } from '../../src/prepare/commit.js';
import { stage } from '../../src/prepare/stage.js';
import { clusterConfigs } from '../support/configs.js';
import { scratchFolders } from '../support/folders.js';
import { startVault } from '../support/vault.js';
import { cluster, node, refusalOf, sharedBundle, Workplace } from './support.js';

const scratch = scratchFolders();
const configs = clusterConfigs({ endpoint: '192.0.2.11', secrets: await sharedBundle(), cni: 'none' });
const config = configs.config({ role: 'controlplane' });
const manifest = (name: string): string =>
  `apiVersion: apps/v1\nkind: DaemonSet\nmetadata: {name: ${name}, namespace: net}\n`;

/** A config that is already rendered spares a talosctl process at each prepare. */
function edition(place: Workplace, n: number): object {
  place.write('cp1.yaml', `${config}# ${n}\n`);
  place.write('cni.yaml', manifest(`agent-${n}`));
  return { cluster: 'lab', cni: { manifest: 'cni.yaml' }, nodes: [node('cp1', { config: 'cp1.yaml' })] };
}

async function expectReadable({ store }: Workplace, spec: Spec): Promise<void> {
  for (const it of spec.nodes) expect(digestOf(await readPinnedConfig({ store }, spec, it))).toBe(it.configDigest);
  expect(digestOf((await readPinnedManifest({ store }, spec)) ?? '')).toBe(spec.cni.manifestDigest);
}

describe('a draft', () => {
  test('is readable by a worker, moves nothing that another run uses, and is the same when it is made again', async () => {
    const place = await Workplace.withBundle(scratch());
    cpSync('test/prepare/chart', join(place.folder, 'chart'), { recursive: true });
    const file = (mode: string, ...names: string[]): object =>
      cluster({
        mesh: { type: 'wireguard' },
        cni: { chart: 'chart', values: { mode } },
        nodes: names.map((it) => node(it)),
      });
    const { lockPath } = await place.prepare(file('native', 'cp1', 'w1'));
    await place.put('talosconfig', { talosconfig: 'unusable' });
    const keys = ['nodes/cp1', 'nodes/w1', 'mesh', 'cni', 'talosconfig'];
    const inUse = async () => [readFileSync(lockPath, 'utf8'), await Promise.all(keys.map((key) => place.fields(key)))];
    const before = await inUse();

    const draft = await place.draft(file('tunnel', 'cp1', 'w2'));
    const staged = await stage(draft);
    expect(draft.writes.map(({ key }) => key)).toEqual(['mesh', 'talosconfig', 'cni', 'nodes/cp1', 'nodes/w2']);
    expect(await inUse()).toEqual(before);
    expect(await place.text(staged.talosconfigKey, 'talosconfig')).toContain('context: lab');
    await expectReadable(place, staged);
    expect((await place.prepare(file('tunnel', 'cp1', 'w2'))).spec).toEqual(draft.spec);
  });

  test('is void once another prepare has written one of its keys, and leaves the lock file to that one', async () => {
    const place = await Workplace.withBundle(scratch());
    await place.prepare(edition(place, 0));
    const draft = await place.draft(edition(place, 1));
    const { lockPath, spec } = await place.prepare(edition(place, 2));
    expect(await commit(draft)).toBe(false);
    expect(JSON.parse(readFileSync(lockPath, 'utf8')).nodes[0].configDigest).toBe(spec.nodes[0]?.configDigest);
  });

  test('that was only planned may be planned by a strict worker, and run only once it is prepared', async () => {
    const place = await Workplace.withBundle(scratch());
    const { store } = place;
    await place.prepare(edition(place, 0));
    const draft = await place.draft(edition(place, 1));
    expect((await refusalOf(requirePrepared(store, draft.spec, { planOnly: true }))).type).toBe('SpecNotPrepared');
    const spec = await stage(draft);
    await requirePrepared(store, spec, { planOnly: true });
    expect((await refusalOf(requirePrepared(store, spec))).message).toContain('has only been planned');

    await commit(draft);
    await requirePrepared(store, { ...spec, nodes: spec.nodes.map((it) => ({ ...it, approved: { erase: null } })) });
    const moved = { ...spec, nodes: spec.nodes.map((it) => ({ ...it, address: '192.0.2.99' })) };
    expect((await refusalOf(requirePrepared(store, moved))).type).toBe('SpecNotPrepared');
  });
});

test('an unchanged file keeps its lock file, whatever was prepared since and however the lock was saved', async () => {
  const place = await Workplace.withBundle(scratch());
  const { lockPath } = await place.prepare(edition(place, 0));
  const lock = readFileSync(lockPath, 'utf8').replaceAll('\n', '\r\n');
  await place.prepare(edition(place, 1));
  writeFileSync(lockPath, lock);
  expect(await place.prepare(edition(place, 0))).toMatchObject({ lockChanged: false });
  expect(readFileSync(lockPath, 'utf8')).toBe(lock);
});

test("in KV v2, pins outlive ten more versions, also those that only the applied record has, and a worker's login cannot record a spec", async () => {
  const vault = await startVault();
  const login = async (name: string) => {
    await vault.putPolicy(name, readFileSync(`deploy/${name}.hcl`, 'utf8'));
    return openStore(vault.env(await vault.createToken([name])));
  };
  const [operator, worker] = [await login('operator-policy'), await login('policy')];
  try {
    const place = new Workplace(scratch(), operator);
    await place.put('secrets', { secrets: await sharedBundle() });
    const { spec: applied, lockPath } = await place.prepare(edition(place, 0));
    const reached = { spec: applied, at: '', runId: '' };
    await place.put('state/applied', {
      formatVersion: 1,
      cluster: 'lab',
      idHash: '',
      generation: 1,
      reached,
      members: [],
    });
    // As an earlier release leaves it: written over, with no copy.
    await place.put('nodes/cp1', { config: `${config}# declined\n` });
    rmSync(lockPath);
    const { spec: next } = await place.prepare(edition(place, 1));
    for (let n = 2; n <= 11; n += 1) await place.prepare(edition(place, n));

    await expect(place.fields('nodes/cp1', next.nodes[0]?.configVersion)).rejects.toThrow('absent');
    const asWorker = new Workplace(scratch(), worker);
    for (const spec of [applied, next]) await expectReadable(asWorker, spec);
    await requirePrepared(worker, applied);
    expect((await refusalOf(asWorker.put('nodes/.prepared/any', {}))).type).toBe('StoreDenied');
  } finally {
    await Promise.all([operator.close(), worker.close()]);
    await vault.stop();
  }
}, 300_000);
