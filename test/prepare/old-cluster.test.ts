import { randomBytes } from 'node:crypto';
import { describe, expect, test } from '@jest/globals';
import { fingerprintsOf, missingSecrets } from '../../src/adapters/backup/seal.js';
import type { Manifest } from '../../src/domain/backup/manifest.js';
import { encryptionKeysOf } from '../../src/domain/config/encryption.js';
import { refusalsOf } from '../../src/domain/roll/refusals.js';
import { encryptionPatches } from '../../src/prepare/encryption.js';
import { clusterConfigs } from '../support/configs.js';
import { scratchFolders } from '../support/folders.js';
import { cluster, node, refusalOf, sharedBundle, Workplace } from './support.js';

const scratch = scratchFolders();
const secret = randomBytes(32).toString('base64');
const aescbc = { provider: 'aescbc', name: 'key1', secret };
const configs = clusterConfigs({ endpoint: '192.0.2.11', secrets: await sharedBundle() });
const imported = (patch: object = {}): string =>
  configs.config({ role: 'controlplane', hostname: 'cp1', patch: { cluster: { ...patch } } });
const growing = (fields: object = {}): object =>
  cluster({ nodes: [node('cp1', { config: 'cp1.yaml' }), node('cp2', fields)] });

describe('a new control plane', () => {
  test.each([
    ['only AES-CBC', { secretboxEncryptionSecret: null, aescbcEncryptionSecret: secret }],
    ['both providers', { aescbcEncryptionSecret: secret }],
  ])("has its peer's keys, of %s", async (_, keys) => {
    const place = await Workplace.withBundle(scratch());
    place.write('cp1.yaml', imported(keys));
    await place.prepare(growing());
    const held = encryptionKeysOf(await place.config('cp2'));
    expect(held).toContainEqual(aescbc);
    expect(held).toEqual(encryptionKeysOf(await place.config('cp1')));
    expect(await place.prepare(growing())).toMatchObject({ stored: [], lockChanged: false });
  });

  test('has the AES-CBC key of a bundle from before Talos 1.3, where no peer has a config', async () => {
    const place = new Workplace(scratch());
    const old = (await sharedBundle()).replace(/secretboxencryptionsecret: .*/, `aescbcencryptionsecret: ${secret}`);
    place.write('secrets.yaml', old);
    await place.prepare(cluster({ secrets: 'secrets.yaml' }));
    expect(encryptionKeysOf(await place.config('cp1'))).toEqual([aescbc]);
  });

  test('is refused where a patch gives it other keys', async () => {
    const place = await Workplace.withBundle(scratch());
    place.write('cp1.yaml', imported());
    const patches = [{ cluster: { aescbcEncryptionSecret: secret } }];
    const { message } = await refusalOf(place.prepare(growing({ patches })));
    expect(message).toMatch(/cp2 has the encryption key aescbc\/key1, which cp1 .* needs/);
    expect(message).not.toContain(secret);
  });
});

describe('a key under another provider or name', () => {
  const old = [{ machine: {}, cluster: { aescbcEncryptionSecret: secret } }];
  const filed = (provider: string, name: string): unknown[] => [
    { machine: {} },
    {
      kind: 'KubeEtcdEncryptionConfig',
      config: { resources: [{ providers: [{ [provider]: { keys: [{ name, secret }] } }] }] },
    },
  ];
  const refusals = (live: unknown[], pinned: unknown[]): string =>
    refusalsOf({ name: 'cp1', address: '192.0.2.11' }, live, pinned)
      .map(({ message }) => message)
      .join();
  const manifest = (secrets: Manifest['secrets']) => ({ secrets }) as Manifest;

  test.each([
    ['secretbox', 'key1'],
    ['aescbc', 'key2'],
  ])('is refused by a roll and by a restore: %s/%s', (provider, name) => {
    expect(refusals(old, filed(provider, name))).toContain('aescbc/key1 under another provider or name');
    expect(missingSecrets(manifest(fingerprintsOf(old)), filed(provider, name))).toEqual([
      'the provider and name of an encryption key',
    ]);
  });

  test('is not what a change of layout or a backup of 0.2.0 is taken for', () => {
    expect(refusals(old, filed('aescbc', 'key1'))).toBe('');
    const released = Object.entries(fingerprintsOf(old)).filter(([path]) => path.startsWith('cluster.'));
    expect(missingSecrets(manifest(Object.fromEntries(released)), old)).toEqual([]);
  });

  test('is corrected in the layout of Talos 1.14', () => {
    const [deletion, ...added] = encryptionPatches(filed('secretbox', 'key1'), old, { written: [], newLayout: true });
    expect(deletion).toMatchObject({ kind: 'KubeEtcdEncryptionConfig', $patch: 'delete' });
    expect(encryptionKeysOf(added)).toEqual([aescbc]);
  });
});

test('a node whose config another tool rendered has no old rendering to keep', async () => {
  const place = await Workplace.withBundle(scratch());
  place.write('cp1.yaml', imported());
  await place.prepare({ cluster: 'lab', nodes: [node('cp1', { config: 'cp1.yaml' })] });
  expect((await place.prepare(cluster())).warnings).toEqual([]);
  expect(await place.text('nodes/cp1', 'config')).toMatch(/^# firstboot rendering 2/);
});
