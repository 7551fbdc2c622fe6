import type { ClusterIdentity } from '../domain/plan.js';
import { undeclaredWarning } from '../domain/readiness.js';
import { parseRestoreInput, type RestoreInput } from '../domain/restore/input.js';
import type { RestorePlan, RestoreResult } from '../domain/restore/types.js';
import { controlPlanesOf, coreOf, membersOf } from '../domain/spec/views.js';
import { recordApplied } from './apply/record.js';
import { Provisioning } from './first-boot/provisioning.js';
import { applyCni, awaitCni, awaitEtcd, awaitKubernetes, checkHealth, storeKubeconfig } from './first-boot/steps.js';
import {
  emptyControlPlanes,
  makeRestorePlan,
  proveBackup,
  readBackCluster,
  recoverEtcd,
  restartKubelets,
  saveSurvivor,
} from './restore/steps.js';
import { failureOf, problemsOf, together } from './run/failures.js';
import { type Change, underLock } from './run/lock.js';
import { withRun } from './run/run.js';

const STALE_CONTROLLERS =
  'Pods that watch Kubernetes, such as operators and the CNI, may still hold state from after the snapshot. Restart them, or reboot the workers.';

/** The one legitimate second bootstrap: check, save, wipe, recover on one control plane, and read back. */
export function restoreCluster(input: RestoreInput): Promise<RestoreResult> {
  return withRun(async (run) => {
    const { spec, ...request } = parseRestoreInput(input);
    return underLock(run, spec, input, async (change) => {
      const plan = await makeRestorePlan(run, spec, request);
      change.audit.note('snapshot', plan.snapshot.id);
      change.audit.begin(plan);
      if (plan.problems.length === 0 && plan.identity) return restore(change, plan, plan.identity);
      throw failureOf(plan.problems.map((it) => ({ ...it, message: `${it.message} Nothing was wiped.` })));
    });
  });
}

async function restore(change: Change, plan: RestorePlan, identity: ClusterIdentity): Promise<RestoreResult> {
  const { run, spec } = change;
  const restoring = { run, spec, job: { core: coreOf(spec), identity, order: plan.order } };
  const nodes = new Provisioning(change, plan);
  nodes.leave(plan.nodes.filter(({ action }) => action !== 'apply').map(({ name }) => name));
  const installs = spec.nodes.filter((node) => nodes.installs(node));
  const blank = installs.filter(({ role }) => role === 'controlplane');
  const warnings = [...plan.warnings];
  const saved = new Set<string>();
  const saveAndWipe = async (notYet: typeof blank): Promise<void> => {
    if (plan.mode === 'continue') return;
    const survivor = await saveSurvivor(restoring);
    if (survivor.saved) saved.add(survivor.saved);
    warnings.push(...survivor.warnings);
    await emptyControlPlanes(restoring, notYet);
  };

  if (plan.mode === 'restore') await proveBackup(restoring);
  await saveAndWipe(blank);
  if (blank.length > 0) {
    run.phase('nodes', 'the new control planes to converge');
    await nodes.all(blank);
    // A machine that had Talos on its disk starts with whatever that holds.
    await saveAndWipe([]);
  }
  const recoveredOn = await recoverEtcd(restoring);
  await together(awaitEtcd(run, spec, controlPlanesOf(spec)), storeKubeconfig(run, spec, identity));
  const { kubeSystemUid, ...readBack } = await readBackCluster(restoring);
  const workers = spec.nodes.filter((node) => node.role === 'worker' && !installs.includes(node));
  const kubelets = await restartKubelets(restoring, workers);
  warnings.push(...readBack.warnings, ...kubelets.warnings, ...(workers.length > 0 ? [STALE_CONTROLLERS] : []));

  warnings.push(...(await passGates(change, plan, identity, nodes)));
  return {
    cluster: spec.cluster,
    snapshot: plan.snapshot,
    recoveredOn,
    wiped: plan.wipes.map(({ name }) => name),
    installed: installs.map(({ name }) => name),
    saved: [...saved],
    kubeSystemUid,
    kubeletsRestarted: kubelets.restarted,
    healthy: true,
    ...(warnings.length > 0 && { warnings }),
  };
}

/** The data is back by now, so the way on from a failure here is `up`, and not another restore. Returns warnings. */
async function passGates(
  change: Change,
  plan: RestorePlan,
  identity: ClusterIdentity,
  nodes: Provisioning,
): Promise<string[]> {
  const { run, spec } = change;
  // A running worker is on record as it was. The control planes have new member ids.
  const members = (): typeof plan.nodes => nodes.members().filter((it) => it.hardware ?? it.identity);
  try {
    await recordApplied(change, identity, { members: members(), reached: false });
    const warnings = await awaitKubernetes(run, spec, identity);
    if (spec.cni.manifestKey !== undefined) warnings.push(...(await applyCni(run, spec)));
    run.phase('workers', 'the new workers to converge');
    await nodes.all(spec.nodes);
    const undeclared = await awaitCni(run, spec);
    await checkHealth(run, spec, undeclared);
    for (const { name } of spec.nodes) run.node(name, 'healthy');
    const reached = plan.nodes.every(({ action }) => action === 'apply' || action === 'none');
    await recordApplied(change, identity, { members: members(), undeclared, reached });
    return [...warnings, ...undeclared.map((node) => undeclaredWarning(node, membersOf(spec)))];
  } catch (error) {
    const restored = ` etcd is restored from ${plan.snapshot.id}, and needs no other restore.`;
    throw failureOf(
      problemsOf(error).map((it) => ({
        ...it,
        message: it.message + restored,
        next: `${it.next} From here on, that is: firstboot up`,
      })),
    );
  }
}
