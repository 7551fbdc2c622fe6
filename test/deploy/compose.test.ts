import { existsSync, readFileSync } from 'node:fs';
import { beforeAll, expect, test } from '@jest/globals';
import { execa } from 'execa';
import { backupTargets } from '../../src/adapters/backup/target.js';
import { pinnedProgram } from '../../src/adapters/programs/catalog.js';
import { backupSettingsOf } from '../../src/domain/backup/settings.js';

interface Service {
  image: string;
  restart: string;
  command: string[] | null;
  healthcheck?: { test: string[] };
  ports?: { host_ip: string }[];
  volumes?: { type: string; source: string; target: string; read_only?: boolean }[];
}

const SECRETS = { POSTGRES_PASSWORD: 'one', WORKER_SECRET_ID: 'two' };
const dockerfile = readFileSync('Dockerfile', 'utf8');
const config = (secrets: object) =>
  execa('docker-compose', ['--env-file', '/dev/null', 'config', '--format', 'json'], {
    env: { PATH: process.env['PATH'], ...secrets },
    extendEnv: false,
    reject: false,
  });

let services: Record<string, Service>;
let volumes: Record<string, { name: string; external?: boolean }>;
beforeAll(async () => {
  const { stdout, stderr } = await config(SECRETS);
  if (!stdout) throw new Error(stderr);
  ({ services, volumes } = JSON.parse(stdout) as { services: typeof services; volumes: typeof volumes });
});

test.each(Object.keys(SECRETS))('the stack does not start without %s', async (name) => {
  const { exitCode, stderr } = await config({ ...SECRETS, [name]: '' });
  expect(exitCode).toBe(1);
  expect(stderr).toContain(name);
});

test('every published port is on loopback', () => {
  const addresses = Object.values(services).flatMap(({ ports = [] }) => ports.map((port) => port.host_ip));
  expect(new Set(addresses)).toEqual(new Set(['127.0.0.1']));
});

test('every image is pinned, and the worker has the version of the package', () => {
  const bases = [...dockerfile.matchAll(/(?:^FROM |--from=(?!build))(\S+)/gm)].map((match) => match[1]);
  for (const image of [...Object.values(services).map((service) => service.image), ...bases]) {
    expect(image).toMatch(/:v?\d+\.\d+/);
  }
  const { name, version } = JSON.parse(readFileSync('package.json', 'utf8')) as { name: string; version: string };
  expect(services['worker']?.image).toBe(`${name}:${version}`);
});

test('every service that stays up has a health check', () => {
  const lasting = Object.keys(services).filter((name) => services[name]?.restart === 'unless-stopped');
  expect(lasting).toEqual(['grafana', 'openbao', 'postgres', 'prometheus', 'temporal', 'temporal-ui', 'worker']);
  expect(lasting.filter((name) => !services[name]?.healthcheck?.test.length)).toEqual([]);
});

test('history and the ledger are on named volumes', () => {
  const named = (name: string) => services[name]?.volumes?.find(({ type, source }) => type === 'volume' && source);
  expect(named('postgres')?.target).toBe('/var/lib/postgresql/data');
  expect(readFileSync('deploy/compose/openbao.hcl', 'utf8')).toContain(`path    = "${named('openbao')?.target}"`);
  expect(services['openbao']?.command).toEqual(['server']);
});

test("the worker's default folder of backups is a named volume that its user owns", async () => {
  const FIRSTBOOT_HOME = /^ENV .*FIRSTBOOT_HOME=(\S+)/m.exec(dockerfile)?.[1];
  const { location } = await backupTargets({ FIRSTBOOT_HOME })(backupSettingsOf({}), 'lab', AbortSignal.abort());
  const volume = services['worker']?.volumes?.find(({ target }) => location === `${target}/lab`);
  expect(volume).toMatchObject({ type: 'volume', source: 'backups' });
  expect(volume?.read_only).toBeFalsy();
  expect(dockerfile).toMatch(
    new RegExp(`^RUN install -d -o ${/^USER (\d+)/m.exec(dockerfile)?.[1]} .* ${volume?.target}$`, 'm'),
  );
});

test.each(['openbao', 'backups'])('the volume %s is not for compose to delete, and the guide creates it', (key) => {
  expect(volumes[key]).toMatchObject({ name: `firstboot_${key}`, external: true });
  expect(readFileSync('docs/guides/compose.md', 'utf8')).toContain(`docker volume create firstboot_${key}`);
});

test('every mounted file exists and is read-only', () => {
  const binds = Object.values(services).flatMap(({ volumes = [] }) => volumes.filter(({ type }) => type === 'bind'));
  expect(binds.length).toBeGreaterThan(0);
  expect(binds.filter((bind) => !bind.read_only || !existsSync(bind.source))).toEqual([]);
});

test('the image runs without root, with a talosctl of the minor version that the tests use', () => {
  expect(dockerfile).toMatch(/^USER [1-9]\d*:/m);
  expect(dockerfile).toContain(`talosctl:v${pinnedProgram('talosctl').version.replace(/\d+$/, '')}`);
});
