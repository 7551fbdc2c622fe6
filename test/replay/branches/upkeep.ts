import { crash, fail, HOLD, LOCK, renewal, report, type Script, specOf, YEAR_MS } from './script.js';

const scriptsOf =
  (type: string, usual: Partial<Script> = {}) =>
  (ends: Script['ends'], stubs: Script['stubs'] = {}, more: Partial<Script> = {}): Script => ({
    type,
    id: type,
    input: specOf(1, 1),
    ends,
    stubs,
    ...usual,
    ...more,
  });

const verify = scriptsOf('verifyCluster');
const renew = scriptsOf('renewCredentials');
const ingress = { caddyAdmin: 'http://127.0.0.1:2019', routes: [{ host: 'app.example', nodePort: 30_080 }] };
const publish = scriptsOf('publishIngress', { input: specOf(1, 1, { ingress }) });
const retire = scriptsOf('retireBootstrap', {
  id: LOCK,
  input: { spec: specOf(1, 1), expectedGeneration: 1, reason: 'The disks were replaced.' },
});

const off = { canSetSearchAttributes: () => false };
const every = (firstbootIntervalMs: number) => ({ memo: { firstbootIntervalMs } });
const dueOnce = (_: never, call: number) => renewal(call === 1 ? 500 : 3 * YEAR_MS);
const failsSecond = (input: never, call: number) => (call === 2 ? fail('NodeUnreachable') : dueOnce(input, call));
const change = { id: 'run', at: '2030-01-01T00:00:00.000Z', state: 'degraded', delivered: false, reasons: ['Down.'] };
const undelivered = () => ({ changes: [change], trouble: 'The webhook does not answer.' });

export const UPKEEP: Record<string, Script> = {
  'verify-no-search-attributes': verify('COMPLETED', off),
  'verify-invalid-spec': verify('FAILED', {}, { input: {} }),
  'verify-changing': verify('FAILED', { inspectCluster: () => report('changing', 'unknown') }),
  'verify-inspection-crashes': verify('FAILED', { inspectCluster: crash }),
  'verify-alert-crashes': verify('COMPLETED', { announceReport: crash }),
  'verify-after-a-result': verify('COMPLETED', { announceReport: undelivered }, { scheduled: 2 }),
  'verify-after-a-failure': verify(
    'FAILED',
    { inspectCluster: () => report('degraded', 'fail'), announceReport: undelivered },
    { scheduled: 2 },
  ),
  'verify-at-inspection': verify('CANCELLED', { inspectCluster: () => HOLD }),
  'verify-at-alert': verify('CANCELLED', { announceReport: () => HOLD }),

  'renew-no-search-attributes': renew('COMPLETED', off),
  'renew-invalid-spec': renew('FAILED', {}, { input: {} }),
  'renew-store-unavailable': renew('FAILED', { renewTalosconfig: () => fail('StoreUnavailable') }),
  'renew-talosconfig-fails': renew('FAILED', { renewTalosconfig: () => fail('NodeUnreachable') }),
  'renew-kubeconfig-fails': renew('FAILED', { renewKubeconfig: () => fail('NodeUnreachable') }),
  'renew-not-due': renew('COMPLETED', {}, every(3_600_000)),
  'renew-sleeps': renew('COMPLETED', { renewKubeconfig: dueOnce }, { ...every(YEAR_MS), shows: 'timerFired' }),
  'renew-sleeps-without-memo': renew('COMPLETED', { renewKubeconfig: dueOnce }, { scheduled: 1, shows: 'timerFired' }),
  'renew-tries-again': renew('COMPLETED', { renewKubeconfig: failsSecond }, every(YEAR_MS)),
  'renew-leaves-it-to-the-next-run': renew('FAILED', { renewKubeconfig: failsSecond }, every(10_000)),
  'renew-asleep': renew(
    'CANCELLED',
    { renewKubeconfig: () => renewal(600_000) },
    { ...every(YEAR_MS), holdAt: 'timerStarted' },
  ),
  'renew-at-talosconfig': renew('CANCELLED', { renewTalosconfig: () => HOLD }),
  'renew-at-second-round': renew(
    'CANCELLED',
    { renewKubeconfig: (input, call) => (call === 2 ? HOLD : dueOnce(input, call)) },
    every(YEAR_MS),
  ),
  'renew-continues-as-new': renew(
    'CONTINUED_AS_NEW',
    { renewKubeconfig: (_, call) => renewal(call < 4 ? 500 : 3 * YEAR_MS) },
    { ...every(YEAR_MS), shortHistories: true, children: { 'renew-continued': 'renewCredentials' } },
  ),

  'ingress-no-search-attributes': publish('COMPLETED', off),
  'ingress-not-declared': publish('FAILED', {}, { input: specOf(1, 1) }),
  'ingress-fails': publish('FAILED', { loadRoutes: () => fail('IngressUnavailable') }),
  'ingress-at-load': publish('CANCELLED', { loadRoutes: () => HOLD }),

  'retire-no-search-attributes': retire('COMPLETED', off),
  'retire-invalid-input': retire('FAILED', {}, { input: {} }),
  'retire-refused': retire('FAILED', { retire: () => fail('OldClusterPresent', 'cp1') }),
  'retire-at-evidence': retire('CANCELLED', { retire: () => HOLD }),
  'retire-as-delegate': retire('COMPLETED', {}, { id: 'other' }),
  'retire-busy': retire('FAILED', {}, { id: 'other', busy: [LOCK] }),
};
