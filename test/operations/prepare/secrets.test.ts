import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, describe, expect, test } from '@jest/globals';
import { parse, stringify } from 'yaml';
import { parseTalosconfig } from '../../../src/adapters/credentials/talosconfig.js';
import { digestOf } from '../../../src/adapters/digest.js';
import { openStore } from '../../../src/adapters/store/open.js';
import { factsOf } from '../../../src/domain/config/facts.js';
import { at } from '../../../src/domain/config/tree.js';
import { prepare } from '../../../src/operations/prepare/prepare.js';
import { scratchFolders } from '../../support/folders.js';
import { startVault, type TestVault } from '../../support/vault.js';
import { cluster, documentsIn, newBundle, node, refusalOf, sharedBundle, Workplace } from './support.js';

const scratch = scratchFolders();
const twoNodes = cluster({ nodes: [node('cp1'), node('w1')] });
const given = (fields: object): object => ({ cluster: 'lab', ...fields });

/** Two clusters of one name that were prepared elsewhere. */
let ours: Workplace;
let theirs: Workplace;

beforeAll(async () => {
  [ours, theirs] = [await Workplace.withBundle(scratch()), new Workplace(scratch())];
  await theirs.put('secrets', { secrets: await newBundle() });
  await Promise.all([ours.prepare(twoNodes), theirs.prepare(twoNodes)]);
});

describe('the secrets bundle', () => {
  test('is generated once when two prepares of a new cluster run at the same time', async () => {
    const place = new Workplace(scratch());
    const file = await place.file(cluster({ mesh: { type: 'wireguard' } }));
    const [a, b] = await Promise.all([prepare({ file, store: place.store }), prepare({ file, store: place.store })]);

    expect([a.secrets, b.secrets].toSorted()).toEqual(['generated', 'stored']);
    expect(a.spec).toEqual(b.spec);
    expect([...a.stored, ...b.stored].map(({ key, version }) => `${key}@${version}`).toSorted()).toEqual([
      'mesh@1',
      'nodes/cp1@1',
      'secrets@1',
      'talosconfig@1',
    ]);
    expect(factsOf(await place.config('cp1')).clusterId).toBe(at(parse(await place.text('secrets')), 'cluster.id'));
    expect(readdirSync(place.folder)).toEqual(['cluster.lock.json', 'cluster.yaml']);
  });

  test.each<[string, (place: Workplace) => Promise<object>]>([
    ['cluster.lock.json exists', async (place) => (place.write('cluster.lock.json', '{}'), {})],
    ['the store holds kubeconfig', async (place) => (await place.put('kubeconfig', { kubeconfig: 'x' }), {})],
    [
      'names a talosconfig',
      async (place) => ({ talosconfig: place.write('talosconfig', await ours.text('talosconfig')) }),
    ],
    [
      'the config of w1 is already rendered',
      async (place) => ({
        nodes: [node('cp1'), node('w1', { config: place.write('w1.yaml', await ours.text('nodes/w1', 'config')) })],
      }),
    ],
  ])('is not generated when %s', async (sign, arrange) => {
    const place = new Workplace(scratch());
    const error = await refusalOf(place.prepare(cluster(await arrange(place))));
    expect(error.problems).toMatchObject([
      {
        type: 'SecretMissing',
        message: expect.stringContaining(sign),
        next: expect.stringContaining('secrets: <file>'),
      },
    ]);
    expect(await place.keys()).not.toContain('secrets');
  });

  test('is taken from a file, and another file is then refused while a respelled one is not', async () => {
    const place = new Workplace(scratch());
    const file = cluster({ secrets: 'secrets.yaml' });
    place.write('secrets.yaml', `\uFEFF${(await sharedBundle()).replaceAll('\n', '\r\n')}`);
    expect((await place.prepare(file)).secrets).toBe('supplied');
    expect(await place.text('secrets')).toBe(await sharedBundle());

    place.write('secrets.yaml', JSON.stringify(parse(await sharedBundle())));
    expect((await place.prepare(file)).stored).toEqual([]);

    place.write('secrets.yaml', await theirs.text('secrets'));
    expect((await refusalOf(place.prepare(file))).message).toMatch(
      /secrets differs from secret\/talos\/lab\/secrets .* in cluster\.id/,
    );
    expect(await place.text('secrets')).toBe(await sharedBundle());
  });

  test('is refused when the stored configs were made with another', async () => {
    const place = new Workplace(scratch());
    await place.put('nodes/cp1', await theirs.fields('nodes/cp1'));
    const error = await refusalOf(
      place.prepare(cluster({ secrets: place.write('secrets.yaml', await sharedBundle()) })),
    );
    expect(error.message).toContain('holds other secrets than secret/talos/lab/nodes/cp1');
    expect(await place.keys()).toEqual(['nodes/']);
  });

  test('is refused when the file is something else', async () => {
    const place = new Workplace(scratch());
    const error = await refusalOf(
      place.prepare(cluster({ secrets: place.write('secrets.yaml', await ours.text('talosconfig')) })),
    );
    expect(error.message).toContain('is not a whole secrets bundle: it lacks cluster.id');
  });
});

describe('a config that is already rendered', () => {
  test("is stored as it is, and gives the bundle when it is a control plane's", async () => {
    const place = new Workplace(scratch());
    const config = `# from another tool\n${await ours.text('nodes/cp1', 'config')}`;
    place.write('cp1.yaml', Buffer.from(config.replaceAll('\n', '\r\n'), 'utf16le'));
    const { spec, secrets } = await place.prepare(given({ nodes: [node('cp1', { config: 'cp1.yaml' })] }));

    expect(secrets).toBe('recovered');
    expect(spec.nodes[0]?.configDigest).toBe(digestOf(config));
    expect(parse(await place.text('secrets'))).toEqual(parse(await sharedBundle()));
  });

  test('is refused when it has another role or other secrets', async () => {
    const place = await Workplace.withBundle(scratch());
    const nodes = [
      node('cp1', { config: place.write('a.yaml', await ours.text('nodes/w1', 'config')) }),
      node('w1', { config: place.write('b.yaml', await theirs.text('nodes/w1', 'config')) }),
    ];
    expect((await refusalOf(place.prepare(given({ nodes })))).problems.map(({ message }) => message)).toEqual([
      'The config of cp1 has the machine type worker, where the role is controlplane.',
      "The config of w1 was made with other secrets than this cluster's.",
    ]);
  });

  test('is pinned where it is in the store, if its digest matches', async () => {
    const place = await Workplace.withBundle(scratch());
    const config = await ours.text('nodes/cp1', 'config');
    await place.put('nodes/cp1', { config });
    await place.put('nodes/cp1', { config: `${config}# later\n` });
    const pinned = (fields: object): object =>
      given({ nodes: [node('cp1', { configDigest: digestOf(config), ...fields })] });

    expect((await refusalOf(place.prepare(pinned({})))).type).toBe('ConfigDigestMismatch');
    const { spec, stored } = await place.prepare(pinned({ configVersion: 1 }));
    expect(spec.nodes[0]?.configVersion).toBe(1);
    expect(stored.map(({ key }) => key)).toEqual(['talosconfig']);
  });
});

describe('the talosconfig', () => {
  test("is stored with only this cluster's context, and one of another cluster is refused", async () => {
    const place = await Workplace.withBundle(scratch());
    const [own, other] = [await ours.text('talosconfig'), await theirs.text('talosconfig')].map((text) =>
      at(parse(text), 'contexts.lab'),
    );
    const file = cluster({ talosconfig: 'talosconfig' });

    place.write('talosconfig', stringify({ context: 'other', contexts: { lab: own, other } }));
    expect((await refusalOf(place.prepare(file))).message).toContain(
      'names a talosconfig that belongs to another cluster',
    );

    place.write('talosconfig', stringify({ context: 'lab', contexts: { lab: own, other } }));
    await place.prepare(file);
    expect(parse(await place.text('talosconfig'))).toEqual({ context: 'lab', contexts: { lab: own } });
  });

  test('is replaced, with a warning, when the stored one is not valid for these secrets', async () => {
    const place = await Workplace.withBundle(scratch());
    await place.put('talosconfig', await theirs.fields('talosconfig'));
    const { warnings } = await place.prepare(cluster());
    expect(warnings).toEqual([expect.stringMatching(/^The stored talosconfig belongs to another cluster.*replaced/)]);
    expect(at(parseTalosconfig(await place.text('talosconfig')), 'credentials.ca')).toBe(
      at(parseTalosconfig(await ours.text('talosconfig')), 'credentials.ca'),
    );
  });
});

describe('files encrypted with sops', () => {
  afterEach(() => {
    delete process.env['SOPS_AGE_KEY'];
  });

  test('are decrypted by the real sops, and refused without the key', async () => {
    const place = new Workplace(scratch());
    const key = execFileSync('age-keygen', { encoding: 'utf8', stdio: 'pipe', env: process.env });
    const recipient = /age1\w+/.exec(key)?.[0] ?? '';
    const files = {
      'secrets.sops.yaml': await sharedBundle(),
      talosconfig: await ours.text('talosconfig'),
      'patch.yaml':
        'machine:\n  env:\n    TOKEN: hunter2\n---\napiVersion: v1alpha1\nkind: TimeSyncConfig\nenabled: false\n',
    };
    for (const [name, text] of Object.entries(files)) {
      const path = place.write(name, text);
      execFileSync('sops', ['--encrypt', '--in-place', '--age', recipient, path], { env: process.env });
      place.write(name, `\uFEFF${readFileSync(path, 'utf8').replaceAll('\n', '\r\n')}`);
    }
    const file = cluster({ secrets: 'secrets.sops.yaml', talosconfig: 'talosconfig', patches: ['patch.yaml'] });

    const { problems } = await refusalOf(place.prepare(file));
    expect(problems.map(({ message }) => message)).toEqual(
      Object.keys(files).map(
        (name) => `sops cannot decrypt ${name}: none of its keys is at hand. Nothing was changed.`,
      ),
    );

    process.env['SOPS_AGE_KEY'] = key;
    await place.prepare(file);
    expect(await place.config('cp1')).toMatchObject([{ machine: { env: { TOKEN: 'hunter2' } } }, {}, {}]);
    expect(documentsIn(await place.text('secrets'))).toEqual(documentsIn(await sharedBundle()));
    for (const name of readdirSync(place.folder))
      expect(readFileSync(join(place.folder, name), 'utf8')).not.toMatch(/hunter2|LS0tLS1/);
  });
});

describe('on Vault', () => {
  let vault: TestVault;
  beforeAll(async () => void (vault = await startVault()));
  afterAll(() => vault.stop());

  async function using<T>(
    token: string | undefined,
    prefix: string,
    use: (place: Workplace, file: object) => Promise<T>,
  ): Promise<T> {
    const store = openStore(vault.env(token));
    return use(new Workplace(scratch(), store, prefix), cluster({ store: { prefix } })).finally(() => store.close());
  }

  test('a repeat writes no version, and a soft-deleted bundle is not absent', async () => {
    await using(undefined, 'deleted', async (place, file) => {
      expect((await place.prepare(file)).secrets).toBe('generated');
      expect((await place.prepare(file)).stored).toEqual([]);
      await vault.api('DELETE', 'secret/data/deleted/secrets');
      expect((await refusalOf(place.prepare(file))).message).toMatch(/^SecretMissing: .* has been deleted/);
    });
  });

  test('a token that may not list the prefix cannot show that the cluster is new', async () => {
    await vault.putPolicy('no-list', 'path "secret/data/*" { capabilities = ["create", "read", "update"] }');
    const error = await using(await vault.createToken(['no-list']), 'denied', (place, file) =>
      refusalOf(place.prepare(file)),
    );
    expect(error.type).toBe('StoreDenied');
    expect(await using(undefined, 'denied', (place) => place.keys())).toEqual([]);
  });

  test('a sealed store is not an empty one', async () => {
    await vault.seal();
    const error = await using(undefined, 'sealed', (place, file) => refusalOf(place.prepare(file)));
    await vault.unseal();
    expect(error.type).toBe('StoreUnavailable');
  });
});
