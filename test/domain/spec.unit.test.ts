import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { ProblemError } from '../../src/domain/problems.js';
import { parseSpec } from '../../src/domain/spec/parse.js';

const RUNS = { seed: Number(process.env['FIRSTBOOT_TEST_SEED'] ?? 1), numRuns: 300 };
const DIGEST = 'ab'.repeat(32);
const KEY = `${'A'.repeat(43)}=`;

const node = (n: number, more?: object) => ({
  name: `n${n}`,
  role: n === 0 ? 'controlplane' : 'worker',
  address: `10.0.${n >> 8}.${n & 255}`,
  configDigest: DIGEST,
  ...more,
});
const withNode = (more: object) => ({ cluster: 'lab', nodes: [node(0, more)] });
const parsedNode = (more: object) => parseSpec(withNode(more)).nodes[0]!;

const FULL = {
  cluster: 'lab',
  store: { mount: 'secret', prefix: 'talos/lab' },
  talosconfigKey: 'talosconfig',
  nodes: [
    node(0, {
      configKey: 'nodes/a',
      configVersion: 3,
      mode: 'try',
      maintenanceAddress: '10.9.0.1',
      identity: { uuid: 'ab'.repeat(16), mac: '52:54:00:12:34:56', serial: 'S1', certFingerprint: KEY },
      allowDisk: ['usb'],
      approved: { erase: '/dev/sda' },
      mesh: { address: '10.210.0.1', publicKey: KEY, endpoint: '10.0.0.0:51820' },
    }),
  ],
  bootstrapNode: 'n0',
  kubeconfig: { key: 'kubeconfig', context: 'admin' },
  cni: { daemonSet: 'kube-system/cilium', manifestKey: 'cni', manifestDigest: DIGEST },
  timeouts: { call: '15s', etcd: '1h30m' },
  roll: { workerBatch: 2 },
  alerts: { webhookKey: 'webhook' },
  ingress: {
    caddyAdmin: 'http://127.0.0.1:2019',
    httpListen: ':80',
    routes: [{ host: 'app.example', nodePort: 30_080, healthPath: '/up' }],
  },
  mesh: { type: 'wireguard', cidr: '10.210.0.0/16', port: 51_820, interface: 'wg0', keepalive: '25s' },
};

function pathsOf(value: unknown): string[][] {
  if (typeof value !== 'object' || value === null) return [];
  return Object.entries(value).flatMap(([key, inner]) => [[key], ...pathsOf(inner).map((path) => [key, ...path])]);
}

function replaced(value: unknown, [key, ...rest]: string[], replacement: unknown): unknown {
  if (key === undefined) return replacement;
  const inner = replaced((value as Record<string, unknown>)[key], rest, replacement);
  return Array.isArray(value) ? value.with(Number(key), inner) : { ...(value as object), [key]: inner };
}

/** The message of an InvalidSpec, or undefined for a valid spec. Any other error fails the test. */
function refusalOf(input: unknown): string | undefined {
  try {
    parseSpec(input);
    return undefined;
  } catch (error) {
    if (!(error instanceof ProblemError) || error.problems.some(({ type }) => type !== 'InvalidSpec')) throw error;
    return error.problems.map(({ message, next }) => `${message} ${next}`).join('\n');
  }
}

const PATHS = pathsOf(FULL);
const awkward = fc.oneof(
  fc.jsonValue({ maxDepth: 2 }),
  fc.string({ unit: 'binary', maxLength: 20 }),
  fc.string({
    unit: fc.constantFrom(' ', '/', '.', ':', 'a', '1', 's', '[', ']', '\t', '\u00a0', '\ud800'),
    maxLength: 8,
  }),
  fc.constantFrom('', '__proto__', 'constructor', undefined, -0, 1e21),
);
const damaged = fc.tuple(fc.constantFrom(...PATHS), awkward).map(([path, value]) => replaced(FULL, path, value));

describe('any input', () => {
  test('is a spec or an InvalidSpec', () => {
    expect(refusalOf(FULL)).toBeUndefined();
    fc.assert(
      fc.property(fc.oneof(fc.jsonValue(), damaged), (input) => void refusalOf(input)),
      { ...RUNS, numRuns: 3000 },
    );
  });

  test('that parses gives the same spec when it is saved and parsed again', () => {
    const texts = fc.string({ unit: fc.constantFrom(' ', '/', '.', 'a', 'B', '1', '\u00a0'), maxLength: 6 });
    const inputs = fc.oneof(
      damaged,
      fc.tuple(fc.constantFrom(...PATHS), texts).map(([path, text]) => replaced(FULL, path, text)),
      texts.map((name) => withNode({ name })),
    );
    const property = fc.property(inputs, (input) => {
      fc.pre(refusalOf(input) === undefined);
      const spec = parseSpec(input);
      expect(parseSpec(JSON.parse(JSON.stringify(spec)))).toEqual(spec);
    });
    fc.assert(property, { ...RUNS, numRuns: 1000 });
  });

  test('is refused without its values, since a secret may be pasted into any field', () => {
    const secret = 'Zq8hvsSECRETx7Kp';
    const forms = [
      secret,
      `${secret}\n${secret}`,
      `https://root:${secret}@10.0.0.1:1/${secret}`,
      `10.0.0.1/${secret}`,
      [secret],
      { name: secret },
      secret.repeat(40),
    ];
    const refusals = PATHS.flatMap((path) => [
      ...forms.map((form) => replaced(FULL, path, form)),
      replaced(FULL, [...path.slice(0, -1), 'tokn'], secret),
    ]).flatMap((input) => {
      // A node's name is its label in every message.
      const name: unknown = (input as typeof FULL).nodes[0]?.name;
      const named = typeof name === 'string' && name.includes(secret);
      return named ? [] : (refusalOf(input) ?? []);
    });
    expect(refusals.length).toBeGreaterThan(PATHS.length * 4);
    expect(refusals.filter((text) => /SECRET/i.test(text))).toEqual([]);
  });

  test('is refused when it is nested deeper than the stack', () => {
    const deep: unknown = JSON.parse(`${'['.repeat(200_000)}${']'.repeat(200_000)}`);
    expect(refusalOf({ ...FULL, store: deep })).toBeDefined();
  });

  test('is judged in any field of 300 kB that could make a pattern backtrack', () => {
    const long = [
      `[${':'.repeat(300_000)}`,
      `${'/'.repeat(300_000)}\nx`,
      `${'1'.repeat(300_000)}x`,
      `1${' '.repeat(300_000)}x`,
    ];
    const free = PATHS.filter((path) => long.some((text) => refusalOf(replaced(FULL, path, text)) === undefined));
    expect(free.map((path) => path.join('.')).filter((path) => !path.endsWith('serial'))).toEqual([]);
  });
});

describe('spellings', () => {
  const cased = (text: string) => fc.constantFrom(text, text.toUpperCase(), ` ${text}\t`);
  const bytes = (count: number) =>
    fc.uint8Array({ minLength: count, maxLength: count }).map((array) => Buffer.from(array));

  test('every spelling of an IPv6 address gives the one that a URL has', () => {
    const groups = fc
      .array(fc.oneof(fc.constant(0), fc.nat(0xfffe)), { minLength: 8, maxLength: 8 })
      .filter((list) => list.some(Boolean));
    const property = fc.property(groups, (list) => {
      const long = list.map((group) => group.toString(16).padStart(4, '0')).join(':');
      const short = new URL(`http://[${long}]`).hostname.slice(1, -1);
      const dotted = `${long.slice(0, 30)}${list
        .slice(6)
        .flatMap((group) => [group >> 8, group & 255])
        .join('.')}`;
      for (const address of [long, long.toUpperCase(), short, `[${short}]`, ` ${short} `, dotted])
        expect(parsedNode({ address }).address).toBe(short);
    });
    fc.assert(property, RUNS);
  });

  test('two spellings of one address are a duplicate, and a URL, port or prefix is told what to write', () => {
    const property = fc.property(
      fc.ipV4().filter((address) => address !== '0.0.0.0'),
      (address) => {
        expect(
          refusalOf({ cluster: 'lab', nodes: [node(0, { address }), node(1, { address: `::ffff:${address}` })] }),
        ).toContain('is also an address of n0');
        for (const text of [`https://${address}:6443`, `${address}:50000`, `${address}/24`])
          expect(refusalOf(withNode({ address: text }))).toContain(`write "${address}"`);
      },
    );
    fc.assert(property, RUNS);
  });

  test.each([
    '010.0.0.1',
    '10.0.1',
    '0x0a.0.0.1',
    '167772161',
    '0.0.0.0',
    '::',
    'fe80::1%eth0',
    '1::2::3',
    '-n',
    'cp1',
  ])('%s is not taken for an address', (address) => {
    expect(refusalOf(withNode({ address }))).toContain('nodes[0].address');
  });

  test('every usual spelling of a UUID, a MAC, a fingerprint and a digest gives the same one', () => {
    const property = fc.property(bytes(16), bytes(6), bytes(32), fc.gen(), (id, link, hash, pick) => {
      const uuid = id.toString('hex').replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
      const mac = link.toString('hex').replace(/(..)(?!$)/g, '$1:');
      const [hex, base64] = [hash.toString('hex'), hash.toString('base64')];
      const any = (...spellings: string[]) => pick(() => fc.constantFrom(...spellings).chain(cased));
      const identity = {
        uuid: any(uuid, id.toString('hex'), `{${uuid}}`, `urn:uuid:${uuid}`),
        mac: any(
          mac,
          mac.replaceAll(':', '-'),
          link.toString('hex'),
          link.toString('hex').replace(/(....)(?!$)/g, '$1.'),
          [...link].map((byte) => byte.toString(16)).join(':'),
        ),
        certFingerprint: pick(() =>
          fc.constantFrom(
            base64,
            hash.toString('base64url'),
            `SHA256:${base64}`,
            hex,
            hex.toUpperCase().replace(/(..)(?!$)/g, '$1:'),
          ),
        ),
      };
      expect(parsedNode({ identity, configDigest: any(hex, `sha256:${hex}`) })).toMatchObject({
        identity: { uuid, mac, certFingerprint: base64 },
        configDigest: hex,
      });
    });
    fc.assert(property, RUNS);
  });
});

describe('limits', () => {
  const nodes = (count: number, more?: object) => ({
    cluster: 'lab',
    nodes: Array.from({ length: count }, (_, n) => node(n, more)),
  });

  test('1,000 nodes and 9 control planes pass, and one more of either is refused by name', () => {
    expect([refusalOf(nodes(1000)), refusalOf(nodes(9, { role: 'controlplane' }))]).toEqual([undefined, undefined]);
    expect(refusalOf(nodes(10, { role: 'controlplane' }))).toMatch(
      /^nodes has 10 control planes; the limit is 9\. [^\n]*$/,
    );
    expect(refusalOf(nodes(1001, { address: 'none' }))).toMatch(/^nodes has 1001 nodes; the limit is 1000\. [^\n]*$/);
  });

  test('1 MiB is counted in bytes, and a spec past it is refused before any field is read', () => {
    const room = 2 ** 20 - JSON.stringify({ extra: '' }).length;
    expect(refusalOf({ extra: 'x'.repeat(room) })).toContain('extra is not a known field');
    for (const extra of ['x'.repeat(room + 1), 'é'.repeat(room / 2 + 1)])
      expect(refusalOf({ extra })).toMatch(/^The input is \d+ bytes; the limit is 1 MiB\. [^\n]*$/);
  });
});
