// What a scripted run is, and the answers of its stub activities. They have the shapes of 0.1.0, whatever src says today.
import { createHash } from 'node:crypto';
import { ApplicationFailure } from '@temporalio/common';

type Fields = Record<string, unknown>;
export interface Node extends Fields {
  name: string;
  role: string;
  address: string;
}

/** An answer that never comes: the run is recorded while it is open, then cancelled and recorded again. */
export const HOLD = Symbol('hold');

/** `call` counts the activity's calls in this run, from 1. */
export type Stub = (input: never, call: number) => unknown;

export interface Script {
  type: string;
  input: unknown;
  ends: 'COMPLETED' | 'FAILED' | 'CANCELLED' | 'CONTINUED_AS_NEW';
  stubs?: Record<string, Stub>;
  /** By default the cluster's lock. */
  id?: string;
  memo?: Fields;
  /** Workflow ids that another run holds. */
  busy?: string[];
  /** Children that are recorded too, by the name of their history. */
  children?: Record<string, string>;
  /** A child that is terminated, in place of the cancellation, once an activity holds. */
  terminate?: string;
  /** The run is held once its history has this event, as it is by an activity. */
  holdAt?: string;
  /** An event without which the run did not take its branch. */
  shows?: string;
  /** A schedule starts it this many times, and the last run is recorded. */
  scheduled?: number;
  /** On a server that soon suggests continue-as-new. */
  shortHistories?: true;
}

export const LOCK = 'cluster/lab';
export const digest = (text: string): string => createHash('sha256').update(text).digest('hex');

const node = (name: string, role: string, host: number): Node => ({
  name,
  role,
  address: `192.0.2.${host}`,
  configDigest: digest(name),
});

export function specOf(controlPlanes: number, workers: number, more: Fields = {}): Fields & { nodes: Node[] } {
  const nodes = [
    ...Array.from({ length: controlPlanes }, (_, index) => node(`cp${index + 1}`, 'controlplane', 11 + index)),
    ...Array.from({ length: workers }, (_, index) => node(`w${index + 1}`, 'worker', 21 + index)),
  ];
  return { cluster: 'lab', nodes, ...more };
}

export const problem = (type: string, name?: string): Fields => ({
  type,
  node: name,
  message: `${name ?? 'The cluster'} has a problem.`,
  next: 'Start again.',
});

export function fail(type: string, name?: string): never {
  throw ApplicationFailure.nonRetryable('The step failed.', type, { problems: [problem(type, name)] });
}

/** A failure that lists no problem, as a bug's or a lost worker's. */
export function crash(): never {
  throw ApplicationFailure.nonRetryable('The step crashed');
}

const STATES = {
  apply: ({ name, address }: Node) => ({
    state: 'maintenance',
    action: 'apply',
    answersAt: address,
    identity: { uuid: '5f2b6a7c-0d1e-4f3a-8b9c-0a1b2c3d4e5f', serial: name, macs: [], certFingerprint: 'AAAA' },
    disk: { path: '/dev/sda', sizeBytes: 107_374_182_400, model: 'Disk', serial: name, transport: 'sata' },
  }),
  converged: ({ name }: Node) => ({ state: 'configured', action: 'none', liveDigest: digest(name), converged: true }),
  booting: ({ name }: Node) => ({ state: 'configured', action: 'none', liveDigest: digest(name) }),
  update: () => ({ state: 'configured', action: 'update', liveDigest: digest('old') }),
  wait: () => ({ state: 'unreachable', action: 'wait' }),
};
export type State = keyof typeof STATES;

/** Preflight's answer. `all` is the state of each node that is not named. */
export function finds(states: { all: State } & Record<string, State>, ledger = 'absent', more: Fields = {}): Stub {
  return ({ nodes }: { nodes: Node[] }) => ({
    cluster: 'lab',
    identity: {
      idHash: digest('id'),
      clusterName: 'lab',
      endpoint: 'https://192.0.2.10:6443',
      kubernetesCaFingerprint: digest('ca'),
    },
    nodes: nodes.map((it) => {
      const { name, address, role } = it;
      return { name, address, role, talosVersion: 'v1.12.6', ...STATES[states[name] ?? states.all](it) };
    }),
    bootstrap: {
      action: ledger === 'confirmed' ? 'none' : 'bootstrap',
      reason: 'the ledger says so',
      ledger: { state: ledger, generation: 1 },
      evidence: [],
    },
    etcdRunning: ledger === 'confirmed',
    problems: [],
    warnings: [],
    ...more,
  });
}

export const report = (state: string, outcome = 'pass'): Fields => ({
  cluster: 'lab',
  state,
  checkedAt: new Date().toISOString(),
  checks: [
    {
      check: 'nodes',
      outcome,
      findings: outcome === 'pass' ? [] : [{ outcome, message: 'cp1 does not answer.', next: 'Look at it.' }],
    },
  ],
  expiries: [],
});

export const renewal = (dueInMs: number): Fields => ({
  action: 'renewed',
  key: 'credential',
  fingerprint: digest('client'),
  notAfter: new Date(Date.now() + dueInMs + 60_000).toISOString(),
  renewAt: new Date(Date.now() + dueInMs).toISOString(),
});

export const YEAR_MS = 365 * 86_400_000;
const nothing = (): undefined => undefined;

export const USUAL: Record<string, Stub> = {
  canSetSearchAttributes: () => true,
  preflight: finds({ all: 'apply' }),
  writeAudit: nothing,
  applyConfig: () => ({ action: 'applied', certFingerprint: 'AAAA' }),
  awaitConvergence: nothing,
  bootstrapOnce: () => 'performed',
  awaitEtcd: nothing,
  storeKubeconfig: () => ({
    key: 'kubeconfig',
    context: 'admin@lab',
    endpoint: 'https://192.0.2.10:6443',
    caFingerprint: digest('ca'),
    clientFingerprint: digest('client'),
    notAfter: new Date(Date.now() + YEAR_MS).toISOString(),
  }),
  awaitKubernetes: () => [],
  applyCni: () => 'applied',
  awaitCni: () => [],
  checkHealth: nothing,
  foreseeRoll: () => ({ changes: [], problems: [] }),
  findKubernetesNames: ({ members }: { members: Node[] }) => ({
    names: members.map(({ name }) => [name, name]),
    noneReady: false,
  }),
  rollNodes: ({ batches }: { batches: Node[][] }) => batches.flat().map(({ name }) => ({ name, action: 'rebooted' })),
  retire: () => ({ cluster: 'lab', state: 'retired', generation: 2 }),
  inspectCluster: () => report('healthy'),
  announceReport: nothing,
  renewTalosconfig: () => renewal(YEAR_MS),
  renewKubeconfig: () => renewal(YEAR_MS),
  loadRoutes: () => ({ cluster: 'lab', action: 'loaded', routes: [], changes: [], warnings: [] }),
};
