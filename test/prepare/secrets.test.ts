import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, describe, expect, test } from '@jest/globals';
import { parse, stringify } from 'yaml';
import { parseTalosconfig, type Talosconfig, talosconfigFaults } from '../../src/adapters/credentials/talosconfig.js';
import { digestOf } from '../../src/adapters/digest.js';
import { openStore } from '../../src/adapters/store/open.js';
import { factsOf } from '../../src/domain/config/facts.js';
import { at } from '../../src/domain/config/tree.js';
import { prepare } from '../../src/prepare/prepare.js';
import { clusterConfigs } from '../support/configs.js';
import { scratchFolders } from '../support/folders.js';
import { startVault, type TestVault } from '../support/vault.js';
import { cluster, documentsIn, node, refusalOf, sharedBundle, Workplace } from './support.js';

const scratch = scratchFolders();
const given = (fields: object): object => ({ cluster: 'lab', ...fields });

/** Two clusters of one name that were rendered elsewhere. */
const ours = clusterConfigs({ endpoint: '192.0.2.11', secrets: await sharedBundle() });
const theirs = clusterConfigs({ endpoint: '192.0.2.11' });

describe('the secrets bundle', () => {
  test.each<[string, (place: Workplace) => Promise<object>]>([
    ['cluster.lock.json exists', async (place) => (place.write('cluster.lock.json', '{}'), {})],
    ['the store holds kubeconfig', async (place) => (await place.put('kubeconfig', { kubeconfig: 'x' }), {})],
    ['names a talosconfig', async (place) => ({ talosconfig: place.write('talosconfig', ours.talosconfig) })],
    [
      'the config of w1 is already rendered',
      async (place) => ({
        nodes: [node('cp1'), node('w1', { config: place.write('w1.yaml', ours.config({ role: 'worker' })) })],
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
    expect(error.message.includes('remove the lock file')).toBe(sign.includes('lock'));
    expect(await place.keys()).not.toContain('secrets');
  });

  test('is generated beside a webhook and a certificate that were stored first', async () => {
    const place = new Workplace(scratch());
    await place.put('webhook', { url: 'https://hooks.example/a' });
    await place.put('tls/app.example.com', { certificate: 'a', key: 'b' });
    expect((await place.prepare(cluster())).secrets).toBe('generated');
  });

  test('is taken from a file, and another file is then refused while a respelled one is not', async () => {
    const place = new Workplace(scratch());
    const file = cluster({ secrets: 'secrets.yaml' });
    place.write('secrets.yaml', `\uFEFF${ours.secrets.replaceAll('\n', '\r\n')}`);
    expect((await place.prepare(file)).secrets).toBe('supplied');
    expect(await place.text('secrets')).toBe(ours.secrets);

    place.write('secrets.yaml', JSON.stringify(parse(ours.secrets)));
    expect((await place.prepare(file)).stored).toEqual([]);

    place.write('secrets.yaml', theirs.secrets);
    expect((await refusalOf(place.prepare(file))).message).toMatch(
      /secrets differs from secret\/talos\/lab\/secrets .* in cluster\.id.*set another store\.prefix/,
    );
    expect(await place.text('secrets')).toBe(ours.secrets);
  });

  test('is refused when the stored configs were made with another', async () => {
    const place = new Workplace(scratch());
    await place.put('nodes/cp1', { config: theirs.config({ role: 'controlplane' }) });
    const error = await refusalOf(place.prepare(cluster({ secrets: place.write('secrets.yaml', ours.secrets) })));
    expect(error.message).toContain('holds other secrets than secret/talos/lab/nodes/cp1');
    expect(await place.keys()).toEqual(['nodes/']);
  });

  test('is refused when its Talos key is not that of its CA', async () => {
    const place = new Workplace(scratch());
    const [own = '', other = ''] = [ours, theirs].map(({ secrets }) => String(at(parse(secrets), 'certs.os.key')));
    const secrets = place.write('secrets.yaml', ours.secrets.replace(own, other));
    const nodes = [node('cp1', { config: place.write('cp1.yaml', ours.config({ role: 'controlplane' })) })];
    expect((await refusalOf(place.prepare(given({ secrets, nodes })))).message).toContain(
      'certs.os.key is not the key',
    );
    expect(await place.keys()).toEqual([]);
  });

  test('is refused when the file is something else', async () => {
    const place = new Workplace(scratch());
    const error = await refusalOf(place.prepare(cluster({ secrets: place.write('secrets.yaml', ours.talosconfig) })));
    expect(error.message).toContain('is not a whole secrets bundle: it lacks cluster.id');
  });
});

describe('a config that is already rendered', () => {
  test("is stored as it is, and gives the bundle when it is a control plane's", async () => {
    const place = new Workplace(scratch());
    const config = `# from another tool\n${ours.config({ role: 'controlplane' })}`;
    place.write('cp1.yaml', Buffer.from(`\uFEFF${config.replaceAll('\n', '\r\n')}`, 'utf16le'));
    const { spec, secrets } = await place.prepare(given({ nodes: [node('cp1', { config: 'cp1.yaml' })] }));

    expect(secrets).toBe('recovered');
    expect(spec.nodes[0]?.configDigest).toBe(digestOf(config));
    expect(parse(await place.text('secrets'))).toEqual(parse(ours.secrets));
  });

  test('is refused when it has another role or other secrets', async () => {
    const place = await Workplace.withBundle(scratch());
    const nodes = [
      node('cp1', { config: place.write('a.yaml', ours.config({ role: 'worker' })) }),
      node('w1', { config: place.write('b.yaml', theirs.config({ role: 'worker' })) }),
    ];
    expect((await refusalOf(place.prepare(given({ nodes })))).problems.map(({ message }) => message)).toEqual([
      'The config of cp1 has the machine type worker, where the role is controlplane.',
      "The config of w1 was made with other secrets than this cluster's.",
    ]);
  });

  test('may be of a newer Talos than talosctl, which its unknown fields then point to', async () => {
    const place = await Workplace.withBundle(scratch());
    const config = place.write('cp1.yaml', ours.config({ role: 'controlplane', patch: { machine: { later: true } } }));
    expect((await refusalOf(place.prepare(given({ nodes: [node('cp1', { config })] })))).message).toMatch(
      /unknown fields: machine\.later.*install a newer talosctl/,
    );
  });

  test('is pinned where it is in the store, if its digest matches', async () => {
    const place = await Workplace.withBundle(scratch());
    const config = ours.config({ role: 'controlplane' });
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
    const [own, other] = [ours.talosconfig, theirs.talosconfig].map((text) => at(parse(text), 'contexts.lab'));
    const file = cluster({ talosconfig: 'talosconfig' });

    place.write('talosconfig', stringify({ context: 'other', contexts: { lab: own, other } }));
    expect((await refusalOf(place.prepare(file))).message).toContain(
      'names a talosconfig that belongs to another cluster',
    );

    place.write('talosconfig', stringify({ context: 'lab', contexts: { lab: own, other } }));
    await place.prepare(file);
    expect(parse(await place.text('talosconfig'))).toEqual({
      context: 'lab',
      contexts: { lab: { ...Object(own), endpoints: ['192.0.2.11'] } },
    });
  });

  test('is issued anew when the stored and the supplied one have expired, and then stays', async () => {
    const place = await Workplace.withBundle(scratch());
    const expired = ours.talosconfigFor({ lifetimeMs: -1 });
    await place.put('talosconfig', { talosconfig: expired });
    const nodes = [node('cp1', { config: place.write('cp1.yaml', ours.config({ role: 'controlplane' })) })];
    const file = given({ talosconfig: place.write('talosconfig', expired), nodes });

    const { warnings, stored } = await place.prepare(file);
    expect(warnings).toEqual([
      expect.stringMatching(/^The stored talosconfig expired on .*replaced/),
      expect.stringContaining('names has expired, so a new one was issued'),
    ]);
    expect(stored).toContainEqual({ what: 'talosconfig', key: 'talosconfig', version: 2 });
    const issued = parseTalosconfig(await place.text('talosconfig')) as Talosconfig;
    expect(talosconfigFaults(issued, factsOf(await place.config('cp1')), Date.now())).toEqual([]);
    expect(await place.prepare(file)).toMatchObject({ stored: [], warnings: [] });
  });

  test('is replaced, with a warning, when the stored one is not valid for these secrets', async () => {
    const place = await Workplace.withBundle(scratch());
    await place.put('talosconfig', { talosconfig: theirs.talosconfig });
    const { warnings } = await place.prepare(cluster());
    expect(warnings).toEqual([expect.stringMatching(/^The stored talosconfig belongs to another cluster.*replaced/)]);
    expect(at(parseTalosconfig(await place.text('talosconfig')), 'credentials.ca')).toBe(
      at(parseTalosconfig(ours.talosconfig), 'credentials.ca'),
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
      'secrets.sops.yaml': ours.secrets,
      talosconfig: ours.talosconfig,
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
    expect(documentsIn(await place.text('secrets'))).toEqual(documentsIn(ours.secrets));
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

  test('two prepares at once generate one bundle, a repeat writes no version, and deleted is not absent', async () => {
    await using(undefined, 'new', async (place, fields) => {
      const content = { ...fields, mesh: { type: 'wireguard' }, endpoint: '192.0.2.9' };
      const request = { file: await place.file(content), store: place.store };
      const [a, b] = await Promise.all([prepare(request), prepare(request)]);

      expect([a.secrets, b.secrets].toSorted()).toEqual(['generated', 'stored']);
      expect(a.spec).toEqual(b.spec);
      expect([...a.warnings, ...b.warnings].join()).toContain('192.0.2.9 is neither a control plane nor the VIP');
      expect([...a.stored, ...b.stored].map(({ key, version }) => `${key}@${version}`).toSorted()).toEqual([
        'mesh@1',
        'nodes/cp1@1',
        'secrets@1',
        'talosconfig@1',
      ]);
      expect(factsOf(await place.config('cp1')).clusterId).toBe(at(parse(await place.text('secrets')), 'cluster.id'));
      expect(readdirSync(place.folder)).toEqual(['cluster.lock.json', 'cluster.yaml']);

      expect(await place.prepare(content)).toMatchObject({ stored: [], warnings: [] });
      await vault.api('DELETE', 'secret/data/new/secrets');
      expect((await refusalOf(place.prepare(content))).message).toMatch(/^SecretMissing: .* has been deleted/);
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
