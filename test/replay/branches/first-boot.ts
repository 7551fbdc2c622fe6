import { crash, digest, fail, finds, HOLD, LOCK, type Node, problem, type Script, specOf } from './script.js';

type Job = { node: Node };
const [CP1, W1] = ['node/192.0.2.11', 'node/192.0.2.21'];
const withManifest = specOf(1, 1, { cni: { manifestDigest: digest('cni') } });
const running = finds({ all: 'converged' }, 'confirmed');
const crowd = finds({ all: 'wait', cp1: 'converged' }, 'confirmed');
const groups = [1, 2, 3].map((number) => `${LOCK}/group/${number}`);

const boot = (ends: Script['ends'], stubs: Script['stubs'] = {}, more: Partial<Script> = {}): Script => ({
  type: 'firstBoot',
  input: specOf(1, 1),
  ends,
  stubs,
  ...more,
});

const STEPS = {
  preflight: 'StoreUnavailable',
  bootstrapOnce: 'ClusterLost',
  awaitEtcd: 'EtcdUnresolved',
  storeKubeconfig: 'StoreUnavailable',
  awaitKubernetes: 'CniTimeout',
  applyCni: 'CniTimeout',
  awaitCni: 'CniTimeout',
  checkHealth: 'ClusterUnhealthy',
};

const atEachStep = Object.entries(STEPS).flatMap(([step, type]) => {
  const name = step.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
  const more = { input: withManifest };
  return [
    [`first-boot-fails-at-${name}`, boot('FAILED', { preflight: running, [step]: () => fail(type) }, more)],
    [`first-boot-at-${name}`, boot('CANCELLED', { preflight: running, [step]: () => HOLD }, more)],
  ] as const;
});

export const FIRST_BOOT: Record<string, Script> = {
  'first-boot-three-control-planes': boot('COMPLETED', {}, { input: specOf(3, 2) }),
  'first-boot-no-search-attributes': boot(
    'COMPLETED',
    { canSetSearchAttributes: () => false },
    { input: withManifest },
  ),
  'first-boot-search-attributes-unknown': boot('FAILED', { canSetSearchAttributes: crash }),
  'first-boot-invalid-spec': boot('FAILED', {}, { input: { cluster: 'lab' } }),
  'first-boot-refused': boot('FAILED', {
    preflight: finds({ all: 'apply' }, 'absent', { problems: [problem('InstallDiskProblem', 'w1')] }),
  }),
  'first-boot-drift': boot('FAILED', { preflight: finds({ all: 'update' }, 'confirmed') }),
  'first-boot-nothing-to-do': boot('COMPLETED', { preflight: running, bootstrapOnce: () => 'already' }),
  'first-boot-warnings': boot('COMPLETED', {
    preflight: running,
    awaitKubernetes: () => ['The endpoint is one control plane.'],
    awaitCni: () => [{ name: 'old', address: '192.0.2.99', role: 'worker', clusterAddress: '192.0.2.99' }],
  }),
  'first-boot-only-waits': boot(
    'COMPLETED',
    { preflight: finds({ all: 'booting', w1: 'wait' }) },
    { children: { 'provision-node-only-waits': W1 } },
  ),
  'first-boot-already-applied': boot(
    'COMPLETED',
    { applyConfig: () => ({ action: 'unchanged' }) },
    { input: specOf(1, 0), children: { 'provision-node-already-applied': CP1 } },
  ),
  'first-boot-joins': boot(
    'COMPLETED',
    { preflight: finds({ all: 'apply', cp1: 'converged' }, 'confirmed'), bootstrapOnce: () => 'adopted' },
    { input: specOf(3, 1) },
  ),
  'first-boot-join-fails': boot(
    'FAILED',
    { preflight: finds({ all: 'apply', cp1: 'booting' }, 'confirmed'), awaitConvergence: failOn('cp2') },
    { input: specOf(3, 0) },
  ),
  'first-boot-at-join': boot(
    'CANCELLED',
    { preflight: finds({ all: 'apply', cp1: 'converged' }, 'confirmed'), awaitConvergence: holdOn('cp3') },
    { input: specOf(3, 0) },
  ),
  'first-boot-at-apply': boot(
    'CANCELLED',
    { applyConfig: () => HOLD },
    { children: { 'provision-node-at-apply': CP1 } },
  ),
  'first-boot-at-convergence': boot(
    'CANCELLED',
    { awaitConvergence: () => HOLD },
    { children: { 'provision-node-at-convergence': CP1 } },
  ),
  'first-boot-at-workers': boot('CANCELLED', { awaitConvergence: holdOn('w1') }),
  'first-boot-control-plane-fails': boot(
    'FAILED',
    { applyConfig: ({ node }: Job) => (node.name === 'cp1' ? fail('WrongMachine', 'cp1') : HOLD) },
    { children: { 'provision-node-apply-fails': CP1 } },
  ),
  'first-boot-worker-fails': boot('FAILED', { awaitConvergence: failOn('w1') }),
  'first-boot-child-terminated': boot('FAILED', { awaitConvergence: holdOn('w1') }, { terminate: W1 }),
  'first-boot-node-busy': boot('FAILED', {}, { busy: [W1] }),
  'first-boot-step-crashes': boot('FAILED', { preflight: running, checkHealth: crash }),
  'first-boot-audit-not-written': boot('COMPLETED', { preflight: running, writeAudit: () => fail('StoreDenied') }),
  'first-boot-head-start': boot('COMPLETED', {}, { input: specOf(1, 21), shows: 'timerFired' }),
  'first-boot-head-start-cut-short': boot(
    'FAILED',
    { preflight: finds({ all: 'apply', cp1: 'converged' }, 'confirmed'), bootstrapOnce: () => fail('ClusterLost') },
    { input: specOf(1, 21), shows: 'timerCanceled' },
  ),
  'first-boot-groups': boot(
    'COMPLETED',
    { preflight: crowd },
    { input: specOf(1, 201), children: { 'provision-group-of-one': groups[2]! } },
  ),
  'first-boot-groups-fail': boot('FAILED', { preflight: crowd }, { input: specOf(1, 201), busy: groups }),
  'first-boot-at-group': boot(
    'CANCELLED',
    { preflight: crowd, awaitConvergence: () => HOLD },
    { input: specOf(1, 201), busy: groups.slice(0, 2), children: { 'provision-group-at-node': groups[2]! } },
  ),
  'first-boot-node-of-group-fails': boot(
    'FAILED',
    { preflight: crowd, awaitConvergence: failOn('w201') },
    { input: specOf(1, 201), busy: groups.slice(0, 2), children: { 'provision-group-node-fails': groups[2]! } },
  ),
  'first-boot-delegate-fails': boot('FAILED', { preflight: () => fail('SecretMissing') }, { id: 'other' }),
  'first-boot-at-delegate': boot('CANCELLED', { preflight: () => HOLD }, { id: 'other' }),
  'first-boot-busy': boot('FAILED', {}, { id: 'other', busy: [LOCK] }),
  'first-boot-as-delegate': boot(
    'COMPLETED',
    { preflight: running },
    { id: 'other', children: { 'first-boot-with-a-parent': LOCK } },
  ),
  ...Object.fromEntries(atEachStep),
};

function failOn(name: string) {
  return ({ node }: Job) => (node.name === name ? fail('ConvergenceTimeout', name) : undefined);
}

function holdOn(name: string) {
  return ({ node }: Job) => (node.name === name ? HOLD : undefined);
}
