import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { pipeline } from 'node:stream';
import { beforeAll, describe, expect, test } from '@jest/globals';
import { type FaultKind, type ResourceName, RESOURCES, type Target } from '../../../src/adapters/talos/port.js';
import { createTalos } from '../../../src/adapters/talos/talos.js';
import { Talosctl } from '../../../src/adapters/talos/talosctl.js';
import { freshRange } from '../../support/addresses.js';
import { clusterConfigs } from '../../support/configs.js';
import { simulators, targetAt } from './support.js';
import { talosctlReader } from '../../support/talosctl-reader.js';

const start = simulators();
const ALL = Object.keys(RESOURCES) as ResourceName[];
const PUBLIC = ALL.filter((name) => !name.endsWith('Config'));
const [grpc, talosctl] = [createTalos(), talosctlReader()];

async function agreed<Name extends ResourceName>(target: Target, names: Name[]) {
  const [direct, printed] = await Promise.all([grpc.read(target, names), talosctl.read(target, names)]);
  const timeless = (answer: object): unknown =>
    JSON.parse(JSON.stringify(answer), (key, value: unknown) => {
      // The time of a KubeSpan handshake moves between two reads.
      if (key === 'lastHandshakeTime') return typeof value;
      // talosctl prints a time without the trailing zeros of its fraction.
      return typeof value === 'string' && /^\d{4}-\d\d-\d\dT[\d:.]+Z$/.test(value) ? Date.parse(value) : value;
    });
  expect(timeless(direct)).toEqual(timeless(printed));
  return direct;
}

describe.each(['1.12', '1.14'] as const)('on Talos %s, the direct reader and the talosctl reader agree', (version) => {
  const range = freshRange();
  const [ours, peer, worker, blank, foreign, down, silent, installing] = [1, 2, 3, 4, 5, 6, 7, 8].map(range.at) as [
    string,
    string,
    string,
    string,
    string,
    string,
    string,
    string,
  ];
  const configs = clusterConfigs({
    endpoint: range.at(100),
    patch: { machine: { network: { kubespan: { enabled: true } } } },
  });
  const as = (address: string, talosconfig = configs.talosconfig): Target => targetAt(address, talosconfig);
  const insecurely = (address: string): Target => ({ ...as(address), credentials: undefined });
  let sim: Awaited<ReturnType<typeof start>>;

  beforeAll(async () => {
    sim = await start({
      version,
      running: true,
      machines: [
        { address: ours, config: configs.config({ role: 'controlplane', hostname: 'cp1' }) },
        { address: peer, config: configs.config({ role: 'controlplane', hostname: 'cp2' }) },
        { address: worker, config: configs.config({ role: 'worker', hostname: 'w1' }) },
        { address: foreign, config: clusterConfigs({ endpoint: range.at(101) }).config({ role: 'controlplane' }) },
        {
          address: blank,
          disks: [
            { name: 'sda', serial: '0123', model: 'no' },
            { name: 'sdb', transport: 'usb', size: 2 ** 44 },
          ],
        },
        { address: down, off: true },
        { address: silent, faults: { silent: true } },
        { address: installing, faults: { installHeld: true } },
      ],
    });
  });

  test('on every resource of a running control plane, where a type that this version lacks is empty', async () => {
    const answer = await agreed(as(ours), ALL);
    const empty = answer.ok ? ALL.filter((name) => answer.value.resources[name].length === 0) : answer;
    expect(empty).toEqual(['persistentConfig', 'unattendedInstall', 'diagnostics', 'extensions']);
  });

  test('on a worker', async () => {
    const answer = await agreed(as(worker), ['activeConfig', 'etcdMember', 'machineStatus']);
    expect(answer).toMatchObject({
      value: { resources: { activeConfig: [{ spec: sim.machine(worker).config }], etcdMember: [] } },
    });
  });

  test('on every resource and the certificate of a machine in maintenance mode', async () => {
    expect(await agreed(insecurely(blank), PUBLIC)).toMatchObject({
      value: {
        resources: { machineStatus: [{ spec: { stage: 'maintenance' } }] },
        certificate: { fingerprint: sim.machine(blank).certFingerprint },
      },
    });
  });

  test('on a machine that is installing', async () => {
    await grpc.apply(
      insecurely(installing),
      configs.config({ role: 'controlplane', hostname: 'cp3', unattended: version === '1.14' }),
      { mode: 'auto' },
    );
    // The held install is the last change of state, but 1.14 goes on to start its services beside it.
    await sim.until(
      () => sim.journal.eventsOf(version === '1.12' ? 'installing' : 'services-up', installing).length > 0,
    );
    const expected =
      version === '1.12'
        ? { kind: 'refused' }
        : { value: { resources: { unattendedInstall: [{ spec: { phase: 'installing' } }] } } };
    expect(await agreed(as(installing), ['unattendedInstall', 'persistentConfig', 'machineStatus'])).toMatchObject(
      expected,
    );
  });

  test('that the reader role sees the stage and not the config', async () => {
    const reader = as(ours, configs.talosconfigFor({ roles: ['os:reader'] }));
    expect([
      await agreed(reader, ['machineStatus']),
      await agreed(reader, ['machineStatus', 'activeConfig']),
    ]).toMatchObject([{ ok: true }, { kind: 'denied' }]);
    expect(await agreed(insecurely(blank), ['activeConfig'])).toMatchObject({ kind: 'denied' });
  });

  // The talosctl reader begins with a handshake of its own, so talosctl itself is asked as well.
  test.each<[string, () => Target, FaultKind]>([
    ['a machine in maintenance mode, asked as ours', () => as(blank), 'unknown-authority'],
    ["another cluster's node", () => as(foreign), 'unknown-authority'],
    ['a configured node, asked without credentials', () => insecurely(foreign), 'certificate-required'],
    ['a machine that is down', () => as(down), 'refused'],
    ['a machine that never answers', () => ({ ...as(silent), timeoutMs: 500 }), 'silent'],
    [
      'an expired client certificate',
      () => as(ours, configs.talosconfigFor({ lifetimeMs: -3_600_000 })),
      'client-rejected',
    ],
  ])('on %s', async (_what, target, kind) => {
    const answer = await agreed(target(), ['machineStatus']);
    const bare = await new Talosctl('talosctl').ask(target(), ['get', 'machinestatus'], () => true);
    // Where the node refuses the client, either side may notice first.
    const kinds = kind === 'certificate-required' || kind === 'client-rejected' ? [kind, 'dropped'] : [kind];
    expect(kinds).toContain(answer.ok || answer.kind);
    expect(kinds).toContain(bare.ok || bare.kind);
  });

  test('on a node whose certificate lacks the address that was dialled', async () => {
    const [alias, relay] = [
      range.at(50),
      createServer((socket) => pipeline(socket, connect(50_000, worker), socket, () => {})),
    ];
    await once(relay.listen(50_000, alias), 'listening');
    try {
      const answers = [
        await agreed(as(alias), ['machineStatus']),
        await new Talosctl('talosctl').ask(as(alias), ['get', 'machinestatus'], () => true),
      ];
      expect(answers).toMatchObject([{ kind: 'wrong-name' }, { kind: 'wrong-name' }]);
    } finally {
      relay.close();
    }
  });

  test.each([
    ['drop', 'dropped'],
    [{ code: 'Canceled', message: 'cut' }, 'interrupted'],
    [{ code: 'Internal', message: 'broken' }, 'other'],
  ] as const)('that a list that ends in %j is no list', async (verdict, kind) => {
    const remove = sim.intercept({
      method: 'cosi.List',
      when: ({ subject }) => subject === RESOURCES.etcdMember[1],
      after: () => verdict,
    });
    const answer = await agreed(as(ours), ['etcdMember']).finally(remove);
    expect(answer).toMatchObject({ ok: false, kind });
  });
});
