import { appliedRecord } from '../../adapters/store/catalog.js';
import { readRotation } from '../../adapters/store/rotation.js';
import type { AppliedRecord, HeldNode } from '../../domain/applied.js';
import { same } from '../../domain/config/diff.js';
import { toMs } from '../../domain/duration.js';
import { heldNodes } from '../../domain/hold.js';
import { labelsOf } from '../../domain/labels.js';
import { appliedSpec } from '../../domain/plan/finish.js';
import { label, listOf } from '../../domain/problems.js';
import { halfDoneProblem, isOpen } from '../../domain/rotation/record.js';
import type { Spec } from '../../domain/spec/schema.js';
import { coreOf } from '../../domain/spec/views.js';
import { lockId } from '../../domain/status.js';
import { identityFindings } from '../../domain/verify/cluster.js';
import {
  blockedBy,
  changingReport,
  type CheckName,
  checksOf,
  failed,
  type Finding,
  reportOf,
  resultOf,
  shutdownReport,
  unknown,
  type VerifyReport,
} from '../../domain/verify/report.js';
import { versionsOf } from '../../domain/verify/versions.js';
import { checkBackups } from '../backup/verify.js';
import { withNodeReports } from '../health/node-report.js';
import { checkStaticPods } from '../health/static-pods.js';
import { readLedger } from '../ledger.js';
import type { ActivityContext } from '../runtime/context.js';
import { pathText } from '../secrets.js';
import { attempt, checking, until } from './attempt.js';
import { expiryFindings, pinnedOf, readInputs } from './credentials.js';
import { checkEtcd } from './etcd.js';
import { checkTalosHealth } from './health.js';
import { changedSoFar, changingRun, STORE_LIMIT_MS } from './holder.js';
import { checkIngress } from './ingress.js';
import { viewKubernetes } from './kubernetes.js';
import { unvisited, type Visit, visitNodes } from './nodes.js';
import { findReturned } from './returned.js';
import { checkVersions, owedReboots } from './versions.js';

/** Leaves room for the calls that follow one that gets no answer. */
const LONGEST_CALL = '20s';

/** For the look at the lock that follows the checks, which may have used up the budget. */
const LAST_LOOK_MS = 500;

const CUT_OFF = unknown(
  'Neither any node nor Kubernetes answers: the whole cluster is down, or the service is cut off from it.',
  "Check the service's route to the nodes, then their power.",
);
const HEALTH_NOT_RUN = unknown(
  'talosctl health was not run, since it would only wait for what is already reported.',
  'Deal with that, then run: firstboot verify',
);

/** Why the talosconfig is not known to work. One node that takes it is proof. */
function talosconfigFindings(spec: Spec, visits: readonly Visit[]): Finding[] {
  const rejecting = visits.filter(({ contact }) => contact === 'rejects').map(({ node }) => label(node));
  if (rejecting.length > 0) {
    const message = `The talosconfig at ${pathText(spec, spec.talosconfigKey)} is refused by ${listOf(rejecting)}.`;
    return [failed(message, 'Check their clocks, and that it has the role os:admin and is from their CA.')];
  }
  return visits.some(({ contact }) => contact === 'ours') ? [] : (visits[0]?.nodes.map(blockedBy) ?? []);
}

function checkIdentity(
  step: ActivityContext,
  { cluster }: Spec,
  idHash: string,
  uid: string | Finding,
): Promise<Finding[]> {
  return checking(step, 'the ledger', async () => identityFindings(await readLedger(step, { cluster, idHash }), uid));
}

async function runChecks(
  step: ActivityContext,
  spec: Spec,
  held: readonly HeldNode[],
  deadline: number,
): Promise<VerifyReport> {
  const ingress = checkIngress(step, spec);
  const backups = checkBackups(step, spec);
  // Their failures are met where they are awaited, which a failure before that never reaches.
  for (const check of [ingress, backups]) check.catch(() => {});
  const { talosconfig, kubeconfig, ...inputs } = await readInputs(step, coreOf(spec));
  step.waiting({ reason: 'every node and Kubernetes to answer' });
  const [visited, cluster, returned] = await Promise.all([
    talosconfig.ok ? visitNodes(step, spec, talosconfig.value.credentials, held) : unvisited(spec, talosconfig.finding),
    viewKubernetes(step, spec, kubeconfig, held),
    talosconfig.ok
      ? checking(step, 'the machines that have left', () => findReturned(step, spec, talosconfig.value.credentials))
      : [],
  ]);
  const cutOff = !cluster.answered && visited.every(({ contact }) => contact === 'silent');
  const visits = cutOff ? unvisited(spec, CUT_OFF) : visited;
  const nodes = visits.flatMap((visit) => visit.nodes);

  // A node at its pin holds the very bytes that the store has lost or has replaced.
  const live = visits.find(({ pinnedConfig }) => pinnedConfig !== undefined)?.pinnedConfig;
  const pinned = inputs.pinned.ok || live === undefined ? inputs.pinned : pinnedOf(live);
  const expiries = [...inputs.expiries, ...(pinned.ok ? pinned.value.authorities : [])];
  const credentials = [
    ...(talosconfig.ok ? talosconfigFindings(spec, visits) : [talosconfig.finding]),
    ...cluster.credentials,
    ...(pinned.ok ? [] : [pinned.finding]),
    ...expiryFindings(expiries, step.now()),
  ];

  step.waiting({ reason: 'etcd and the ledger to answer' });
  const [etcd, identity] = await Promise.all([
    talosconfig.ok ? checking(step, 'etcd', () => checkEtcd(step, spec, talosconfig.value.credentials, visits)) : nodes,
    pinned.ok ? checkIdentity(step, spec, pinned.value.identity.idHash, cluster.uid) : [pinned.finding],
  ]);

  const wouldWait = nodes.length > 0 || [...etcd, ...cluster.kubernetes].some(({ outcome }) => outcome === 'fail');
  // `talosctl health` cannot leave a node out.
  const checks = checksOf(spec).filter((check) => check !== 'health' || held.length === 0);
  const health = !talosconfig.ok
    ? nodes
    : wouldWait || !checks.includes('health')
      ? [HEALTH_NOT_RUN]
      : await checking(step, 'talosctl health', () =>
          checkTalosHealth(step, spec, talosconfig.value.credentials, deadline, cluster.nodes),
        );

  const pods =
    talosconfig.ok && !wouldWait && !checks.includes('health')
      ? await checking(step, 'the static pods', () => checkStaticPods(step, spec, talosconfig.value.credentials, held))
      : [];

  const answering = visits.flatMap(({ node, contact }) => (contact === 'ours' ? [node] : []));
  const explained = async (findings: Finding[]): Promise<Finding[]> => {
    const reported = await attempt(step, 'the nodes', () => withNodeReports(step, spec, findings, answering));
    return reported.ok ? reported.value : findings;
  };

  const { backup, findings: ofBackups } = await backups;
  const [config, ofVersions] = [
    visits.flatMap((visit) => visit.config),
    await checkVersions(step, spec, visits, cluster, held.length > 0),
  ];
  const ahead = config.length + ofVersions.length > 0 ? await changedSoFar(step, spec) : [];
  const unexplained = ({ node, outcome }: Finding): boolean =>
    outcome !== 'fail' || (node === undefined ? ahead.length === 0 : !ahead.includes(node));
  const found: Record<CheckName, Finding[]> = {
    nodes: [...nodes, ...returned],
    config: config.filter(unexplained),
    etcd: await explained(etcd),
    identity,
    kubernetes: [...(await explained([...cluster.kubernetes, ...pods])), ...cluster.storage],
    cni: cluster.cni,
    health: await explained(health),
    credentials,
    mesh: visits.flatMap((visit) => visit.mesh),
    ingress: await ingress,
    backup: ofBackups,
    versions: [
      ...ofVersions.filter(unexplained),
      ...(config.length + ofVersions.length > 0
        ? await checking(step, 'the store', () => owedReboots(step, spec))
        : []),
    ],
  };
  const report = reportOf(
    spec.cluster,
    step.startedAt,
    checks.map((check) => resultOf(check, found[check])),
    expiries,
  );
  const versions = versionsOf(cluster.nodes);
  const shown = held.map(({ name, address, since }) => ({ name, address, since }));
  return {
    ...report,
    ...(shown.length > 0 && { held: shown }),
    ...(versions && { versions }),
    ...(backup && { backup }),
  };
}

/** Pins that are only prepared are work for `up`, and no fault of the cluster. */
function asApplied(spec: Spec, record: AppliedRecord | undefined): Spec {
  const applied = appliedSpec(record);
  const pins = ({ nodes, cni }: Spec): unknown => [
    nodes.map((it) => [it.name, it.address, it.configDigest, labelsOf(it)]),
    cni.manifestDigest,
  ];
  return applied && !same(pins(applied), pins(spec)) ? { ...applied, timeouts: spec.timeouts } : spec;
}

async function readApplied(step: ActivityContext, spec: Spec, deadline: number): Promise<AppliedRecord | undefined> {
  const read = await until(step, Math.min(deadline, step.now() + STORE_LIMIT_MS), (limited) =>
    attempt(limited, 'the store', () => appliedRecord(step.store, spec).read()),
  );
  return read.ok && read.value.value?.cluster === spec.cluster ? read.value.value : undefined;
}

/** Makes every check, and changes nothing. Whatever has not answered when the budget ends is unknown. */
export async function inspectCluster(
  step: ActivityContext,
  { spec: given, budget }: { spec: Spec; budget: string },
): Promise<VerifyReport> {
  const deadline = step.startedAt + toMs(budget);
  const [before, applied] = await Promise.all([changingRun(step, given, deadline), readApplied(step, given, deadline)]);
  const spec = asApplied(given, applied);
  if (before !== undefined) return changingReport(spec, step.startedAt, before);

  if (applied?.shutdown) return shutdownReport(spec, step.startedAt, applied);
  const rotation = await until(step, Math.min(deadline, step.now() + STORE_LIMIT_MS), (limited) =>
    attempt(limited, 'the store', () => readRotation(step.store, spec)),
  );
  if (rotation.ok && isOpen(rotation.value)) {
    if ((await step.runs.runningType(lockId(spec.cluster))) === 'rotateSecrets')
      return changingReport(spec, step.startedAt, 'rotateSecrets');
    const { message, next } = halfDoneProblem(spec.cluster, rotation.value);
    return reportOf(spec.cluster, step.startedAt, [resultOf('credentials', [failed(message, next)])]);
  }
  const call = toMs(spec.timeouts.call) > toMs(LONGEST_CALL) ? LONGEST_CALL : spec.timeouts.call;
  const report = await until(step, deadline, (limited) =>
    runChecks(limited, { ...spec, timeouts: { ...spec.timeouts, call } }, heldNodes(spec, applied), deadline),
  );
  const after = await changingRun(step, spec, deadline + LAST_LOOK_MS);
  return after === undefined ? report : changingReport(spec, step.startedAt, after);
}
