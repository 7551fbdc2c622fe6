import { execFileSync } from 'node:child_process';
import {
  chmodSync,
  existsSync,
  lstatSync,
  readdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { parse } from 'yaml';
import { parseKubeconfig, renderKubeconfig } from '../../src/adapters/credentials/kubeconfig.js';
import { openStore } from '../../src/adapters/store/open.js';
import { parseSpec } from '../../src/domain/spec/parse.js';
import {
  kubeconfigPaths,
  mergeKubeconfig,
  type StoredKubeconfig,
  writeKubeconfig,
} from '../../src/credentials/kubeconfig.js';
import { mergeTalosconfig, withEndpoints, writeTalosconfig } from '../../src/credentials/talosconfig.js';
import { fromBase64, issue, YEAR_MS } from '../../src/simulator/pki.js';
import { clis } from '../support/cli.js';
import { type ClusterConfigs, clusterConfigs } from '../support/configs.js';
import { scratchFolders } from '../support/folders.js';
import { refusalOf } from '../prepare/support.js';

const scratch = scratchFolders();
const newCli = clis();
const [ours, theirs] = [1, 2].map(() => clusterConfigs({ endpoint: '192.0.2.11' })) as [ClusterConfigs, ClusterConfigs];
const SPEC = {
  cluster: 'lab',
  nodes: [{ name: 'cp1', role: 'controlplane', address: '192.0.2.11', configDigest: '0'.repeat(64) }],
};
const read = (path: string): string => readFileSync(path, 'utf8');
const modeOf = (path: string): number => statSync(path).mode & 0o777;

function file(text?: string): string {
  const path = join(scratch(), 'config');
  if (text !== undefined) writeFileSync(path, text, { mode: 0o644 });
  return path;
}

function kubeconfigOf({ secrets }: ClusterConfigs, name = 'lab'): StoredKubeconfig {
  const { k8s } = parse(secrets).certs;
  const ca = { crt: fromBase64(k8s.crt), key: fromBase64(k8s.key) };
  const { crt, key } = issue(ca, {
    usage: 'client',
    commonName: 'admin',
    organizations: ['system:masters'],
    lifetimeMs: YEAR_MS,
  });
  const fields = {
    context: `admin@${name}`,
    clusterName: name,
    server: 'https://192.0.2.11:6443',
    ca: ca.crt,
    crt,
    key,
  };
  const text = renderKubeconfig(fields as StoredKubeconfig['kubeconfig']);
  const kubeconfig = parseKubeconfig(text);
  if (typeof kubeconfig === 'string') throw new Error(kubeconfig);
  return { text, kubeconfig };
}

const talosconfigOf = (text: string) => withEndpoints(text, parseSpec(SPEC), ['192.0.2.11']);

const OWN = `# Work clusters
apiVersion: v1
clusters:
- cluster:
    insecure-skip-tls-verify: yes
    server: https://192.0.2.200 # through the tunnel
  name: work
contexts: null
current-context: work
kind: Config
preferences: {}
users: []
`;

describe('the commands', () => {
  test('print, write and merge what is stored, with no lock file and no server', async () => {
    const cli = newCli();
    cli.write(
      'cluster.yaml',
      'cluster: lab\nnodes: [{ name: cp1, role: controlplane, address: 192.0.2.11, config: cp1.yaml }]\n',
    );
    const early = await cli.run(['kubeconfig', '--output', 'kubeconfig']);
    expect([early.code, early.stderr]).toEqual([1, expect.stringMatching(/SecretMissing[^]*firstboot up/)]);
    expect(readdirSync(cli.folder)).toEqual(['cluster.yaml']);

    const { text } = kubeconfigOf(ours);
    const store = openStore(cli.env);
    await store.write({ mount: 'secret', key: 'talos/lab/kubeconfig' }, { kubeconfig: text }, 0);
    await store.write({ mount: 'secret', key: 'talos/lab/talosconfig' }, { config: ours.talosconfig }, 0);
    const [printed, written, ...merged] = await Promise.all([
      cli.run(['kubeconfig']),
      cli.run(['kubeconfig', 'cluster.yaml', '--output', 'kubeconfig', '--json']),
      cli.run(['kubeconfig', '--merge']),
      cli.run(['talosconfig', '--merge']),
    ]);
    expect([printed.stdout, cli.read('kubeconfig'), modeOf(join(cli.folder, 'kubeconfig'))]).toEqual([
      text,
      text,
      0o600,
    ]);
    expect(written.json()).toEqual({
      cluster: 'lab',
      path: 'kubeconfig',
      context: 'admin@lab',
      changed: true,
      current: true,
      notes: [],
    });
    expect(merged.map(({ code }) => code)).toEqual([0, 0]);
    expect(parseKubeconfig(read(join(cli.env.HOME!, '.kube/config')))).toMatchObject({ context: 'admin@lab' });
    const info = execFileSync('talosctl', ['config', 'info', '-o', 'json'], { env: cli.env, encoding: 'utf8' });
    expect(JSON.parse(info)).toMatchObject({ context: 'lab', endpoints: ['192.0.2.11'], roles: ['os:admin'] });
  });

  test('issue a short-lived talosconfig for a role, and name a bad role or lifetime', async () => {
    const cli = newCli();
    cli.write('cluster.lock.json', JSON.stringify(SPEC));
    await openStore(cli.env).write({ mount: 'secret', key: 'talos/lab/secrets' }, { secrets: ours.secrets }, 0);
    const [reader, ...refused] = await Promise.all([
      cli.run(['talosconfig', '--role', 'reader', '--ttl', '2h', '--json']),
      cli.run(['talosconfig', '--role', 'os:raeder']),
      cli.run(['talosconfig', '--role', 'os:reader', '--ttl', '60']),
    ]);
    const { client, roles } = talosconfigOf(reader.json().talosconfig).talosconfig;
    expect(roles).toEqual(['os:reader']);
    expect((Date.parse(client.validTo) - Date.now()) / 3_600_000).toBeCloseTo(2, 0);
    expect(refused).toMatchObject([
      { code: 1, stdout: '', stderr: expect.stringContaining('os:reader') },
      { code: 1, stdout: '', stderr: expect.stringContaining('with a unit') },
    ]);
  });
});

describe('a kubeconfig', () => {
  test('is merged through a link, keeps comments and other entries, and changes nothing the second time', async () => {
    const target = file(OWN);
    const path = file();
    symlinkSync(target, path);
    const stored = kubeconfigOf(ours);
    expect(await mergeKubeconfig(stored, [path])).toMatchObject({ changed: true, current: false, notes: [] });
    const once = read(target);
    expect(once.startsWith(OWN.slice(0, OWN.indexOf('contexts')))).toBe(true);
    expect(parseKubeconfig(once.replace('current-context: work', 'current-context: admin@lab'))).toMatchObject({
      key: stored.kubeconfig.key,
    });
    expect([lstatSync(path).isSymbolicLink(), modeOf(target), readdirSync(join(target, '..'))]).toEqual([
      true,
      0o600,
      ['config'],
    ]);
    expect(await mergeKubeconfig(stored, [path])).toMatchObject({ changed: false });
    expect(read(target)).toBe(once);
  });

  test("takes other names where another cluster has its own, and a renewed one takes the old one's place", async () => {
    const other = kubeconfigOf(theirs);
    const path = file(other.text);
    const first = await mergeKubeconfig(kubeconfigOf(ours), [path]);
    expect([first.context, first.notes.length]).toEqual(['admin@lab-2', 3]);
    const renewed = kubeconfigOf(ours);
    await mergeKubeconfig(renewed, [path]);
    expect(parse(read(path)).users).toHaveLength(2);
    expect(parseKubeconfig(read(path))).toMatchObject({ key: other.kubeconfig.key });
    const switched = read(path).replace(/^current-context.*/m, 'current-context: admin@lab-2');
    expect(parseKubeconfig(switched)).toMatchObject({ clusterName: 'lab-2', key: renewed.kubeconfig.key });
  });

  test('in a KUBECONFIG list is updated where it stands, and is new in the first file that exists', async () => {
    const [absent, first, second] = [file(), file(OWN), file(kubeconfigOf(ours).text)];
    const paths = kubeconfigPaths({ KUBECONFIG: `:/dev/null:${absent}:${first}::${second}` });
    const renewed = kubeconfigOf(ours);
    expect(await mergeKubeconfig(renewed, paths)).toMatchObject({ path: second });
    expect([read(first), parseKubeconfig(read(second))]).toMatchObject([OWN, { key: renewed.kubeconfig.key }]);
    expect(await mergeKubeconfig(kubeconfigOf(theirs, 'no'), paths)).toMatchObject({ path: first });
    expect(parse(read(first), { version: '1.1' }).clusters[1].name).toBe('no');
    expect(existsSync(absent)).toBe(false);
  });

  test('merges at the same time lose nothing, and JSON stays JSON', async () => {
    const path = file(JSON.stringify(parse(OWN)));
    await Promise.all(['a', 'b', 'c'].map((name) => mergeKubeconfig(kubeconfigOf(ours, name), [path])));
    expect(JSON.parse(read(path)).contexts).toHaveLength(3);
  });

  test.each([
    ['users: [token: hunter2\n', /is not YAML \(line/],
    ['kind: Pod\n', /is not a kubeconfig/],
    ['cluster: lab\nnodes: []\n', /is not a kubeconfig/],
    ['hunter2\n', /is not one YAML map/],
  ])('leaves the file %j alone, and does not quote it', async (text, cause) => {
    const path = file(text);
    for (const attempt of [
      () => mergeKubeconfig(kubeconfigOf(ours), [path]),
      () => writeKubeconfig(kubeconfigOf(ours), path),
    ]) {
      const { message } = await refusalOf(attempt());
      expect(message).toMatch(cause);
      expect(message).not.toContain('hunter2');
    }
    expect(read(path)).toBe(text);
  });

  test("is written over an earlier one of its cluster, and never over another's", async () => {
    const path = file(kubeconfigOf(ours).text);
    const renewed = kubeconfigOf(ours);
    await writeKubeconfig(renewed, path);
    expect((await refusalOf(writeKubeconfig(kubeconfigOf(theirs), path))).message).toContain('Add --merge');
    expect((await refusalOf(writeKubeconfig(renewed, scratch()))).message).toContain('is not a plain file');
    chmodSync(path, 0o644);
    expect(await writeKubeconfig(renewed, path)).toMatchObject({ changed: false });
    expect([read(path), modeOf(path)]).toEqual([renewed.text, 0o600]);
  });
});

describe('a talosconfig', () => {
  test("never takes the place of another cluster's or of another role's", async () => {
    const path = file(`# Mine\n${theirs.talosconfig}`);
    const admin = talosconfigOf(ours.talosconfig);
    expect(await mergeTalosconfig(admin, path)).toMatchObject({
      context: 'lab-2',
      current: false,
      notes: [expect.stringContaining('was kept')],
    });
    expect(await mergeTalosconfig(admin, path)).toMatchObject({ context: 'lab-2', changed: false });
    expect(await mergeTalosconfig(talosconfigOf(ours.talosconfigFor({ roles: ['os:reader'] })), path)).toMatchObject({
      context: 'lab-3',
    });
    expect(read(path)).toMatch(/^# Mine\n/);
    expect(parse(read(path)).contexts.lab).toEqual(parse(theirs.talosconfig).contexts.lab);
    expect((await refusalOf(writeTalosconfig(admin, path))).message).toContain('Add --merge');
  });

  test('that is renewed keeps the endpoints that its owner set', async () => {
    const path = file(withEndpoints(ours.talosconfig, parseSpec(SPEC), ['192.0.2.99']).text);
    const renewed = ours.talosconfigFor({});
    await mergeTalosconfig(talosconfigOf(renewed), path);
    expect(parse(read(path)).contexts).toEqual({ lab: { ...parse(renewed).contexts.lab, endpoints: ['192.0.2.99'] } });
  });

  test.each(['', '# Nothing yet\n', 'context: ""\ncontexts: {}\n'])(
    'is merged into the empty file %j',
    async (text) => {
      const path = file(text);
      expect(await mergeTalosconfig(talosconfigOf(ours.talosconfig), path)).toMatchObject({
        context: 'lab',
        current: true,
      });
      expect(parse(read(path))).toMatchObject({ context: 'lab', contexts: { lab: { endpoints: ['192.0.2.11'] } } });
      expect(read(path).includes('# Nothing yet')).toBe(text.startsWith('#'));
    },
  );
});
