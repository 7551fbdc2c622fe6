import { expect, test } from '@jest/globals';
import { lastWordsIn } from '../../../src/adapters/talos/last-words.js';
import { kernelLogReader } from '../../../src/adapters/talos/logs.js';

const CONFIG = 'machine: {token: swordfish, env: {NOTE: no space for a device}}';

function reportOf(...messages: string[]) {
  const { read, report } = kernelLogReader(CONFIG);
  for (const message of messages) read(`user: warning: [2026-01-02T03:04:05.6Z]: ${message}\n`);
  return report;
}

test.each([
  [['{"ts":1,"msg":"command failed","err":"login swordfish was rejected"}', '{"msg":"bye"}'], 'login … was rejected'],
  [
    ['E0102 03:04:05.6 1 run.go:72] "command failed" err="cannot open \\"/run/k\\" with c2VjcmV0=="'],
    'cannot open … with …',
  ],
  [['Error: unknown flag: --cloud-config', 'Usage:', '  kubelet [flags]'], 'unknown flag: --cloud-config'],
  [['Error: bad argument "A=true,swordfish": unrecognized feature gate: Gone2'], 'unrecognized feature gate: Gone2'],
  [['copying', 'write /boot/A/vmlinuz: no space left on device'], 'no space left on device'],
  [['Error: configuration is invalid: 1 error occurred:\n\t* hostname is too long\n\n'], 'hostname is too long'],
  [
    ['Error: validate service connection: dial unix /run/c.sock: connect: device or resource busy'],
    'validate service connection: dial unix … connect: … or resource busy (device or resource busy)',
  ],
  [['swordfish'], undefined],
  [[], undefined],
])('the last words in %j hold no value of the config', (lines, words) => {
  expect(lastWordsIn(lines, CONFIG)).toBe(words);
});

test("a failed install has the installer's error, and a pull that got through is forgotten", () => {
  const retry =
    '[talos] retrying error: failed to pull image "r.test/installer:v1.13.9": https://me:swordfish@r.test/v2: 403 Forbidden';
  const reason = 'it cannot pull the image r.test/installer:v1.13.9: its registry refuses access';
  expect([...reportOf(retry).pulls]).toEqual([['installer', { reason, denied: true }]]);
  const report = reportOf(
    retry,
    '2026/01/02 03:04:05 running Talos installer v1.13.9',
    'Error: disk is locked by swordfish',
    '[talos] task install (1/1): failed: task "upgrade" failed: exit code 1',
  );
  expect([report.pulls.size, report.failure]).toEqual([0, 'disk is locked by …']);
});

test('an install that fails with a list of errors has the first, which is an entry of its own', () => {
  const { failure } = reportOf(
    '[talos] task install (1/1): failed: 1 error(s) occurred:',
    '\tfailed to pull image "r.test/installer:v1.13.9": r.test/installer:v1.13.9: not found',
    '[talos] phase install (2/8): failed',
    'another line',
  );
  expect(failure).toMatch(/^it cannot pull the image r.test\/installer:v1.13.9/);
});

test('a slow pull tells how far it is, in steps that keep the reason steady', () => {
  const { pulls } = reportOf(
    '[talos] pulling image r.test/installer:v1.13.9: downloading 2 layers (37 MiB/217 MiB) (17.06%)...',
  );
  expect(pulls.get('installer')?.reason).toBe('it has pulled 10% of the image r.test/installer:v1.13.9');
});

test('a pull that Talos cancelled has not failed, and one that is downloaded is being unpacked', () => {
  const cancelled = '[talos] retrying error: failed to pull image "r.test/etcd:v3.6.12": context canceled';
  expect(reportOf(cancelled).pulls.size).toBe(0);
  const { pulls } = reportOf(cancelled, '[talos] pulling image r.test/etcd:v3.6.12: extracting...');
  expect(pulls.get('etcd')?.reason).toBe('it is unpacking the image r.test/etcd:v3.6.12');
});

test('a pull of which the log has gone on without a word has ended, and one that failed has not', () => {
  const { read, report } = kernelLogReader(CONFIG);
  const log = (time: string, text: string) =>
    read(`user: warning: [2026-01-02T03:${time}.123456789Z]: [talos] ${text}\n`);
  log('00:00', 'pulling image r.test/etcd:v3.6.12: extracting...');
  log('00:01', 'retrying error: failed to pull image "r.test/etcd:v3.6.12": i/o timeout');
  log('00:02', 'pulling image r.test/kubelet:v1.34.3: extracting...');
  log('00:20', 'another line');
  expect([...report.pulls.keys()]).toEqual(['etcd', 'kubelet']);
  log('00:40', 'another line');
  expect([...report.pulls.keys()]).toEqual(['etcd']);
});

test('a tag that looks like a status is no refusal', () => {
  const { pulls } = reportOf('[talos] retrying error: failed to pull image "r.test/kubelet:403": i/o timeout');
  expect(pulls.get('kubelet')?.denied).toBe(false);
});

test('a mount counts as failed until it succeeds', () => {
  const failed = String.raw`[talos] controller failed {"error": "failed to mount \"EPHEMERAL\": structure needs cleaning"}`;
  expect([...reportOf(failed).mounts]).toEqual([['EPHEMERAL', 'structure needs cleaning']]);
  expect(reportOf(failed, '[talos] volume mount {"volume": "EPHEMERAL", "target": "/var"}').mounts.size).toBe(0);
});
