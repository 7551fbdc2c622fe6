import { expect, test } from '@jest/globals';
import { certificateFor } from '../../../src/adapters/caddy/certificate.js';
import { listAt } from '../../../src/domain/config/tree.js';
import { mergeConfig, POLICIES } from '../../../src/domain/ingress/merge.js';
import { planRoutes } from '../../../src/domain/ingress/plan.js';
import { ingressIssues } from '../../../src/domain/ingress/rules.js';
import { ingressSchema } from '../../../src/domain/spec/ingress.js';
import { parseSpec } from '../../../src/domain/spec/parse.js';
import { customCertificate } from '../../support/caddy.js';

const HOST = 'app.example.com';
const input = (routes: object[], more = {}) => ({
  caddyAdmin: 'http://127.0.0.1:2019',
  routes: routes.map((it) => ({ host: HOST, nodePort: 30_080, ...it })),
  ...more,
});
const node = { name: 'cp1', role: 'controlplane' as const, address: '2001:db8::1' };
const live = [
  {
    name: 'a',
    addresses: [node.address],
    controlPlane: true,
    ready: true,
    cordoned: false,
    bootId: '',
    annotations: {},
  },
];

function merge(routes: object[], more = {}, config = {}, keepsStreams = true) {
  const ingress = ingressSchema.parse(input(routes, more));
  const nodes = [{ ...node, clusterAddress: node.address, meshAddress: '10.210.0.1' }];
  return mergeConfig(
    config,
    { cluster: 'lab', ingress, keepsStreams },
    planRoutes({ ingress, nodes }, live, new Map()),
  );
}

test.each([
  input([{ host: '{env.HOME}.example.com' }]),
  input([{ host: 'a.*.example.com' }]),
  input([{ healthPath: '/{env.HOME}' }]),
  input([], { acmeEmail: '{env.HOME}@example.com' }),
  input([], { httpListen: '{env.HOST}:80' }),
  input([], { caddyAdmin: 'http://user:secret@127.0.0.1:2019' }),
])('a placeholder, a login or a malformed host is refused: %j', (ingress) => {
  expect(ingressSchema.safeParse(ingress).error?.issues).toHaveLength(1);
});

test('a repeated host, an unknown node, an empty role and a missing mesh are each named', () => {
  const spec = parseSpec({ cluster: 'lab', nodes: [{ ...node, configDigest: '0'.repeat(64) }] });
  const ingress = ingressSchema.parse(
    input([{ nodes: ['cp1', 'w9'] }, { host: 'APP.example.com.', role: 'worker', mesh: true }]),
  );
  expect(ingressIssues({ ...spec, ingress }).map(({ path }) => path.slice(2).join('.'))).toEqual([
    '0.nodes.1',
    '1.host',
    '1.mesh',
    '1.role',
  ]);
});

test('upstreams are IPv6 or mesh addresses, and a wildcard without a DNS challenge is withheld', () => {
  const { routes, config } = merge(
    [{}, { host: 'mesh.example.com', mesh: true, tls: 'off' }, { host: '*.example.com' }],
    { acmeEmail: 'ops@example.com' },
  );
  expect(routes).toMatchObject([
    { upstreams: ['[2001:db8::1]:30080'] },
    { upstreams: ['10.210.0.1:30080'] },
    { withheld: expect.stringContaining('DNS challenge') },
  ]);
  expect(listAt(config, POLICIES)).toMatchObject([
    { subjects: [HOST], issuers: [{ module: 'acme', email: 'ops@example.com' }] },
  ]);
});

test("routes join the operator's TLS server, and leave it as it was", () => {
  const config = {
    apps: {
      http: {
        servers: { theirs: { listen: [':443'], routes: [{ match: [{ host: ['shop.example.com'] }], handle: [] }] } },
      },
    },
  };
  const joined = merge([{}], {}, config).config;
  expect(listAt(joined, 'apps.http.servers.theirs.routes')).toHaveLength(2);
  expect(merge([], {}, joined).config).toEqual(config);
  expect(() => merge([{}], { httpsListen: '127.0.0.1:443' }, config)).toThrow('on every interface');
  expect(() => merge([{}], { httpListen: ':443', httpsListen: ':8443' }, config)).toThrow('speaks TLS');
});

test('a Caddy before 2.7 gets no setting that it would refuse', () => {
  expect(JSON.stringify(merge([{}]).config)).toContain('stream_close_delay');
  expect(JSON.stringify(merge([{}], {}, {}, false).config)).not.toContain('stream_close_delay');
});

test('a plain route does not turn TLS on for a server that has a Unix socket besides port 80', () => {
  const matchOn = (listen: string[]) => {
    const { config } = merge([{ tls: 'off' }], {}, { apps: { http: { servers: { theirs: { listen } } } } });
    return listAt(listAt(config, 'apps.http.servers.theirs.routes')[0], 'match')[0];
  };
  expect(matchOn([':80'])).toHaveProperty('host');
  expect(matchOn([':80', 'unix//run/caddy.sock'])).not.toHaveProperty('host');
});

test('a certificate that is expired, for another host or without its key is unusable, and one from Windows is the same', async () => {
  const [good, expired, other] = await Promise.all([
    customCertificate(HOST),
    customCertificate(HOST, -1),
    customCertificate('example.org'),
  ]);
  const check = (fields: Record<string, unknown>) => certificateFor(HOST, fields, Date.now());
  expect([expired, other, { ...good, key: other.key }, {}].map(check)).toEqual([
    expect.stringMatching(/^expired at/),
    `is not for ${HOST}`,
    'does not match its key',
    'needs the text fields "certificate" and "key"',
  ]);
  const windows = (text: string) => `\ufeff${text.replaceAll('\n', '\r\n')}`;
  expect(check({ 'tls.crt': windows(good.certificate), 'tls.key': windows(good.key) })).toEqual(check(good));
  expect(check(good)).toMatchObject({ key: good.key });
});
