import { crash, digest, fail, finds, HOLD, LOCK, type Node, problem, type Script, specOf } from './script.js';

type Batches = { batches: Node[][] };
const outdated = finds({ all: 'update' }, 'confirmed');

/** Every configured node needs a reboot, but for what `changes` says of it. Null is no change. */
const foresees =
  (changes: Record<string, object | null> = {}, problems: object[] = []) =>
  ({ spec }: { spec: { nodes: Node[] } }) => ({
    changes: spec.nodes
      .filter(({ name }) => changes[name] !== null)
      .map(({ name }) => {
        const usual = { mode: 'auto', resumed: false, kind: 'changed', paths: ['machine.env'] };
        return [name, { ...usual, effect: 'reboot', reboot: true, ...changes[name] }];
      }),
    problems,
  });

/** As the activity, it stops after the first batch in which a node fails. */
const failsOn =
  (failing: string) =>
  ({ batches }: Batches) => {
    const last = batches.findIndex((batch) => batch.some(({ name }) => name === failing));
    return batches
      .slice(0, last < 0 ? undefined : last + 1)
      .flat()
      .map(({ name }) =>
        name === failing ? { name, problems: [problem('ConvergenceTimeout', name)] } : { name, action: 'rebooted' },
      );
  };

const holdsOn = (held: string) => (input: Batches) =>
  input.batches.flat().some(({ name }) => name === held) ? HOLD : failsOn('')(input);

const roll = (ends: Script['ends'], stubs: Script['stubs'] = {}, more: Partial<Script> = {}): Script => ({
  type: 'rollConfig',
  input: specOf(3, 2),
  ends,
  stubs: { preflight: outdated, foreseeRoll: foresees(), ...stubs },
  ...more,
});
const plan = (ends: Script['ends'], stubs: Script['stubs']): Script =>
  roll(ends, stubs, { type: 'planCluster', id: 'plan' });

const approving = (update: object | null) => {
  const spec = specOf(1, 1);
  return { input: { ...spec, nodes: spec.nodes.map((node) => ({ ...node, approved: { erase: null, update } })) } };
};
const inBatches = (workers: number, workerBatch: number) => ({ input: specOf(1, workers, { roll: { workerBatch } }) });
const noneReady = () => ({ names: [], noneReady: true });
const rekey = foresees({ cp1: { rekey: 'peer' }, cp2: { rekey: 'own' }, cp3: null, w1: { rekey: 'peer' } });

export const ROLL: Record<string, Script> = {
  'roll-reboots': roll('COMPLETED'),
  'roll-no-search-attributes': roll('COMPLETED', { canSetSearchAttributes: () => false }),
  'roll-invalid-spec': roll('FAILED', {}, { input: {} }),
  'roll-nothing-to-do': roll('COMPLETED', {
    preflight: finds({ all: 'converged' }, 'confirmed'),
    foreseeRoll: () => ({ changes: [], problems: [] }),
  }),
  'roll-none-configured': roll('COMPLETED', { preflight: finds({ all: 'apply' }) }),
  'roll-skips-and-stages': roll('COMPLETED', {
    preflight: finds({ all: 'update', cp3: 'apply', w2: 'wait' }, 'confirmed'),
    foreseeRoll: foresees({
      cp1: null,
      cp2: { effect: 'stage', reboot: false },
      w1: { effect: 'staged', reboot: false },
    }),
    rollNodes: ({ batches }: Batches) => batches.flat().map(({ name }) => ({ name, action: 'staged' })),
  }),
  'roll-before-bootstrap': roll('COMPLETED', { preflight: finds({ all: 'update' }) }, { input: specOf(1, 1) }),
  'roll-etcd-down': roll(
    'COMPLETED',
    { preflight: finds({ all: 'update' }, 'confirmed', { etcdRunning: false }) },
    { input: specOf(1, 1) },
  ),
  'roll-none-ready': roll('COMPLETED', { findKubernetesNames: noneReady }, { input: specOf(1, 1) }),
  'roll-single-node-resumed': roll(
    'COMPLETED',
    { findKubernetesNames: noneReady, foreseeRoll: foresees({ cp1: { resumed: true, effect: 'finish' } }) },
    { input: specOf(1, 0) },
  ),
  'roll-resumed-and-ailing-first': roll(
    'COMPLETED',
    { foreseeRoll: foresees({ cp2: { ailing: true }, cp3: { resumed: true }, w3: { resumed: true } }) },
    { input: specOf(3, 3, { roll: { workerBatch: 3 } }) },
  ),
  'roll-rekey': roll('COMPLETED', { foreseeRoll: rekey }),
  'roll-rekey-fails': roll('FAILED', { foreseeRoll: rekey, rollNodes: failsOn('cp1') }),
  'roll-at-rekey': roll('CANCELLED', { foreseeRoll: rekey, rollNodes: holdsOn('w1') }),
  'roll-batches': roll('COMPLETED', {}, inBatches(5, 2)),
  'roll-batch-fails': roll('FAILED', { rollNodes: failsOn('w3') }, inBatches(5, 2)),
  'roll-several-batches-a-step': roll('FAILED', { rollNodes: failsOn('w5') }, inBatches(41, 1)),
  'roll-approved': roll('COMPLETED', {}, approving({ from: digest('old'), reboot: true })),
  'roll-not-approved': roll('FAILED', {}, approving(null)),
  'roll-reboot-not-approved': roll('FAILED', {}, approving({ from: digest('old'), reboot: false })),
  'roll-approved-from-another-config': roll('FAILED', {}, approving({ from: digest('other'), reboot: true })),
  'roll-refused': roll('FAILED', { foreseeRoll: foresees({}, [problem('InvalidConfig', 'w1')]) }),
  'roll-fails-at-preflight': roll('FAILED', { preflight: () => fail('StoreUnavailable') }),
  'roll-fails-at-comparison': roll('FAILED', { foreseeRoll: () => fail('NodeUnreachable', 'w1') }),
  'roll-fails-at-kubeconfig': roll('FAILED', { storeKubeconfig: () => fail('StoreUnavailable') }),
  'roll-fails-at-names': roll('FAILED', { findKubernetesNames: () => fail('CniTimeout') }),
  'roll-control-plane-fails': roll('FAILED', { rollNodes: failsOn('cp2') }),
  'roll-step-crashes': roll('FAILED', { rollNodes: crash }),
  'roll-audit-not-written': roll('COMPLETED', { writeAudit: () => fail('StoreDenied') }, { input: specOf(1, 0) }),
  'roll-at-comparison': roll('CANCELLED', { foreseeRoll: () => HOLD }),
  'roll-at-names': roll('CANCELLED', { findKubernetesNames: () => HOLD }),
  'roll-at-control-plane': roll('CANCELLED', { rollNodes: holdsOn('cp2') }),
  'roll-at-worker': roll('CANCELLED', { rollNodes: holdsOn('w1') }),
  'roll-as-delegate': roll('COMPLETED', {}, { id: 'other', input: specOf(1, 0) }),
  'roll-busy': roll('FAILED', {}, { id: 'other', busy: [LOCK] }),

  'plan-changes': plan('COMPLETED', {}),
  'plan-problems': plan('COMPLETED', { foreseeRoll: foresees({}, [problem('InvalidConfig', 'w1')]) }),
  'plan-none-configured': plan('COMPLETED', {
    preflight: finds({ all: 'apply' }),
    canSetSearchAttributes: () => false,
  }),
  'plan-fails': plan('FAILED', { preflight: () => fail('SecretMissing') }),
  'plan-at-comparison': plan('CANCELLED', { foreseeRoll: () => HOLD }),
};
