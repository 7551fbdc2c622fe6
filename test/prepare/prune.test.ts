import { readFileSync } from 'node:fs';
import { afterAll, afterEach, beforeAll, describe, expect, jest, test } from '@jest/globals';
import { digestOf } from '../../src/adapters/digest.js';
import { backupPins } from '../../src/adapters/store/catalog.js';
import { FileStore } from '../../src/adapters/store/file-store.js';
import { keysUnder } from '../../src/adapters/store/keys-under.js';
import { openStore } from '../../src/adapters/store/open.js';
import { findPinned, keepCopy, pinsOf } from '../../src/adapters/store/pinned.js';
import { preparedDigest, recordPrepared } from '../../src/adapters/store/prepared.js';
import type { SecretStore, VersionedStore } from '../../src/adapters/store/secret-store.js';
import { parseSpec } from '../../src/domain/spec/parse.js';
import type { Spec } from '../../src/domain/spec/schema.js';
import { prune } from '../../src/prepare/prune.js';
import { stage } from '../../src/prepare/stage.js';
import { clusterConfigs, freshSecrets } from '../support/configs.js';
import { scratchFolders } from '../support/folders.js';
import { startVault, type TestVault } from '../support/vault.js';
import { node, sharedBundle, Workplace } from './support.js';

const scratch = scratchFolders();
const DAY = 86_400_000;
const inDays = (days: number): { now: number } => ({ now: Date.now() + days * DAY });
const opened: SecretStore[] = [];
let vault: TestVault;
let clusters = 0;

beforeAll(async () => {
  vault = await startVault();
}, 120_000);
afterEach(() => void jest.restoreAllMocks());
afterAll(async () => {
  await Promise.all(opened.map((store) => store.close()));
  await vault.stop();
});

async function login(policy: string): Promise<SecretStore> {
  await vault.putPolicy(policy, readFileSync(`deploy/${policy}.hcl`, 'utf8'));
  const store = openStore(vault.env(await vault.createToken([policy])));
  opened.push(store);
  return store;
}

class Cluster extends Workplace {
  readonly place = { store: { mount: 'secret', prefix: this.prefix } };

  constructor(store: SecretStore) {
    super(scratch(), store, `talos/lab${(clusters += 1)}`);
  }

  /** Stores each node's config, or only its copy for a draft, and records the spec. */
  async record(configs: Record<string, string>, { planOnly = false } = {}): Promise<Spec> {
    const nodes: object[] = [];
    for (const [name, config] of Object.entries(configs)) {
      await (planOnly ? keepCopy(this.store, this.place, config) : this.put(`nodes/${name}`, { config }));
      const latest = (await this.versions(`nodes/${name}`)).at(-1) ?? 0;
      nodes.push(node(name, { configDigest: digestOf(config), configVersion: latest + Number(planOnly) }));
    }
    const spec = parseSpec({ cluster: 'lab', ...this.place, nodes });
    await recordPrepared(this.store, spec, { planOnly });
    return spec;
  }

  apply(spec: unknown): Promise<void> {
    const reached = { spec, at: '', runId: '' };
    return this.put('state/applied', {
      formatVersion: 1,
      cluster: 'lab',
      idHash: '',
      generation: 1,
      reached,
      members: [],
    });
  }

  async versions(key: string): Promise<number[]> {
    const all = await (this.store as VersionedStore).versions({ mount: 'secret', key: `${this.prefix}/${key}` });
    return all.map(({ version }) => version);
  }

  /** The config of each spec's first node, where the store still has it. */
  found(...specs: Spec[]): Promise<(string | undefined)[]> {
    return Promise.all(specs.map((spec) => findPinned(this.store, spec, pinsOf(spec)[0]!)));
  }
}

describe.each([
  ['the file store', () => Promise.resolve(new FileStore(scratch()))],
  ["KV v2 with the operator's policy", () => login('operator-policy')],
])('%s', (_, open) => {
  test('loses what nothing refers to after 14 days, and keeps all else', async () => {
    const it = new Cluster(await open());
    const old = await it.record({ cp1: 'old', w1: 'removed' });
    await keepCopy(it.store, old, 'old');
    const backedUp = await it.record({ cp1: 'backed up', w2: 'in a backup' });
    const applied = await it.record({ cp1: 'applied' });
    const locked = await it.record({ cp1: 'locked' });
    const running = await it.record({ cp1: 'running' }, { planOnly: true });
    const declined = await it.record({ cp1: 'declined' }, { planOnly: true });
    const last = await it.record({ cp1: 'last' });
    await it.apply(applied);
    await it.put('state/run', { formatVersion: 1, runId: 'run', spec: running });
    await it.put('state/backup-key', { formatVersion: 1 });
    await backupPins(it.store, last).write({ formatVersion: 1, locations: { here: pinsOf(backedUp) } }, 0);
    await it.put('nodes/w9', { config: 'stored by hand, for later' });
    await it.put('nodes/.plan/mesh-0', { seed: 'seed' });
    const replaced = ['talosconfig', 'kubeconfig', 'webhook', 'tls/www'];
    for (const key of [...replaced, ...replaced, 'mesh', 'mesh']) await it.put(key, {});
    const specs = [old, declined, backedUp, applied, locked, running, last];
    const before = await it.found(...specs);

    expect(await prune(it.store, last, inDays(13))).toEqual([]);
    expect([await it.found(...specs), await it.versions('talosconfig')]).toEqual([before, [1, 2]]);

    expect(await prune(it.store, last, { lock: locked, ...inDays(15) })).toEqual([]);
    expect(await it.found(...specs)).toEqual([
      undefined,
      undefined,
      'backed up',
      'applied',
      'locked',
      'running',
      'last',
    ]);
    expect((await keysUnder(it.store, last, 'nodes')).toSorted()).toEqual(
      [
        '.last-prepared',
        `.pinned/${digestOf('running')}`,
        'cp1',
        'w2',
        'w9',
        ...[backedUp, applied, locked, last].map((spec) => `.prepared/${preparedDigest(spec)}`),
      ]
        .map((key) => `nodes/${key}`)
        .toSorted(),
    );
    for (const key of replaced) expect(await it.versions(key)).toEqual([2]);
    expect(await it.versions('mesh')).toEqual(it.store instanceof FileStore ? [2] : [1, 2]);
    expect((await it.record({ cp1: 'next', w1: 'back again' })).nodes[1]?.configVersion).toBe(1);
  }, 120_000);

  test('keeps all that was ever prepared while the pins of its backups are unknown', async () => {
    const it = new Cluster(await open());
    const old = await it.record({ cp1: 'old' });
    const declined = await it.record({ cp1: 'declined' }, { planOnly: true });
    const last = await it.record({ cp1: 'last' });
    await it.put('state/backup-key', { formatVersion: 1 });
    await prune(it.store, last, inDays(15));
    expect(await it.found(old, declined)).toEqual(['old', undefined]);
  }, 120_000);
});

test('a config stays while it has a key that the configs in use lack', async () => {
  const it = new Cluster(new FileStore(scratch()));
  const [ours = '', other = ''] = [await sharedBundle(), freshSecrets()].map((secrets) =>
    clusterConfigs({ endpoint: '192.0.2.11', secrets }).config({ role: 'controlplane' }),
  );
  const [version, key] = [await it.record({ cp1: other }), await it.record({ cp2: `${other}# 2\n` })];
  const copy = await it.record({ cp3: `${other}# 3\n` }, { planOnly: true });
  const spare = await it.record({ cp1: `${ours}# 1\n` });
  expect(await prune(it.store, await it.record({ cp1: ours }), inDays(15))).toEqual([]);
  expect((await it.found(version, key, copy, spare)).map(Boolean)).toEqual([true, true, true, false]);
});

test('nothing is pruned where a reference cannot be read or the login may not, and that is only a warning', async () => {
  const it = new Cluster(await login('operator-policy'));
  const [old, last] = [await it.record({ cp1: 'old' }), await it.record({ cp1: 'last' })];
  expect(await prune(await login('policy'), last, inDays(15))).toEqual([expect.stringContaining('denies this login')]);
  await it.apply({ nodes: 'of a later release' });
  expect(await prune(it.store, last, inDays(15))).toEqual([expect.stringContaining('The applied spec')]);
  expect(await it.found(old)).toEqual(['old']);
}, 120_000);

test('prepare prunes a declined draft and the config that an earlier lock file pinned', async () => {
  const root = scratch();
  const it = await Workplace.withBundle(root);
  const config = clusterConfigs({ endpoint: '192.0.2.11', secrets: await sharedBundle() }).config({
    role: 'controlplane',
  });
  const edition = (n: number): object => {
    it.write('cp1.yaml', `${config}# ${n}\n`);
    return { cluster: 'lab', nodes: [node('cp1', { config: 'cp1.yaml' })] };
  };
  const { spec: first } = await it.prepare(edition(1));
  const draft = await stage(await it.draft(edition(2)));
  const { spec: last } = await it.prepare(edition(3));
  jest.spyOn(Date, 'now').mockReturnValue(inDays(15).now);
  await it.prepare(edition(3));
  const found = await Promise.all([first, draft, last].map((spec) => findPinned(it.store, spec, pinsOf(spec)[0]!)));
  expect(found.map((text) => text?.slice(-4))).toEqual([undefined, undefined, '# 3\n']);
}, 120_000);
