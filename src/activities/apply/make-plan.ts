import { digestOfValue } from '../../adapters/digest.js';
import { mapBounded } from '../../adapters/each.js';
import { describeObject } from '../../adapters/kubernetes/apply.js';
import { parseManifest } from '../../adapters/kubernetes/manifest.js';
import { appliedRecord, cniRecord } from '../../adapters/store/catalog.js';
import type { TalosCredentials } from '../../adapters/talos/port.js';
import type { AppliedMember } from '../../domain/apply/applied.js';
import { boundBy, decideSteps, type PlanScope } from '../../domain/apply/decide.js';
import { type ClusterReport, membersOnRecord } from '../../domain/apply/members.js';
import type { ClusterPlan } from '../../domain/apply/steps.js';
import { distinctNodes, recordOf } from '../../domain/bootstrap/record.js';
import { factsOf } from '../../domain/config/facts.js';
import type { NodePlan, Plan } from '../../domain/plan.js';
import { unreachableProblem } from '../../domain/preflight/node-plan.js';
import type { Problem } from '../../domain/problems.js';
import { hasRun } from '../../domain/roll/order.js';
import type { Spec } from '../../domain/spec/schema.js';
import { controlPlanesOf, coreOf } from '../../domain/spec/views.js';
import { decideUpgrades } from '../../domain/upgrade/decide.js';
import { cniIsDue } from '../apply-cni.js';
import { gatherEvidence } from '../bootstrap/evidence.js';
import { readLedger } from '../bootstrap/ledger.js';
import { target } from '../node/calls.js';
import { hardwareOf, IDENTITY, SYSTEM_DISK, systemDiskOf } from '../node/hardware.js';
import { preflight } from '../preflight/preflight.js';
import { documentsOf } from '../roll/node-state.js';
import { planChanges } from '../roll/plan-changes.js';
import { collecting, despiteOutages } from '../runtime/poll.js';
import type { Step } from '../runtime/step.js';
import { readPinnedConfig, readPinnedManifest, readTalosconfig } from '../store/secrets.js';
import { readClusterSoftware } from '../upgrade/condition.js';
import { checkPrepared } from './prepared.js';

const NODES_AT_ONCE = 32;

interface Inspection {
  step: Step;
  spec: Spec;
  credentials: TalosCredentials;
}

async function identify(
  { step, spec, credentials }: Inspection,
  node: NodePlan,
  problems: Problem[],
): Promise<NodePlan> {
  if (node.state !== 'configured') return node;
  const answer = await step.talos.read(target(step, spec, node.address, credentials), [...IDENTITY, ...SYSTEM_DISK]);
  if (answer.ok)
    return { ...node, hardware: hardwareOf(answer.value.resources), systemDisk: systemDiskOf(answer.value.resources) };
  problems.push(unreachableProblem(node, answer.reason));
  return node;
}

/** Asks the control planes, and the recorded members that the spec has moved, where a step depends on their answer. */
async function askMembers(
  { step, spec, credentials }: Inspection,
  plan: Plan,
  members: readonly AppliedMember[],
): Promise<Pick<ClusterReport, 'etcd' | 'answering'>> {
  const blank = plan.nodes.filter(({ state }) => state === 'maintenance');
  const configured = plan.nodes.filter(({ role, state }) => role === 'controlplane' && state === 'configured');
  if (!plan.identity || blank.length === 0 || (!hasRun(plan) && configured.length === 0)) {
    const guarded = configured.some(({ change }) => change);
    return { etcd: guarded ? await gatherEvidence(step, spec, credentials, configured) : [], answering: [] };
  }
  const declared = new Set(spec.nodes.map(({ address }) => address));
  const ledger = recordOf(await readLedger(step, { cluster: spec.cluster, idHash: plan.identity.idHash }));
  const former = [...members.filter(({ role }) => role === 'controlplane'), ...(ledger?.controlPlanes ?? [])];
  const asked = distinctNodes(
    configured,
    former.filter(({ address }) => !declared.has(address)),
  );
  const moved = members.filter((it) => !declared.has(it.address) && blank.some(({ name }) => name === it.name));
  const [etcd, answers] = await Promise.all([
    gatherEvidence(step, spec, credentials, asked),
    Promise.all(moved.map((it) => step.talos.read(target(step, spec, it.address, credentials), ['machineStatus']))),
  ]);
  return { etcd, answering: moved.filter((_, index) => answers[index]?.ok) };
}

async function readCni({ step, spec }: Inspection, plan: Plan): Promise<ClusterReport['cni']> {
  const manifest = await readPinnedManifest(step, spec);
  const objects = manifest === undefined ? '' : parseManifest(manifest);
  if (typeof objects === 'string') return undefined;
  const { value: last } = await cniRecord(step.store, spec).read();
  const recorded =
    last?.state === 'applied' && (spec.cni.install === 'once' || last.digest === spec.cni.manifestDigest);
  const due = plan.etcdRunning ? await collecting([], () => cniIsDue(step, coreOf(spec), objects)) : undefined;
  const applied = due === undefined ? recorded && plan.bootstrap.action !== 'bootstrap' : !due;
  return { objects: objects.map(describeObject), applied };
}

async function inspect(
  inspection: Inspection,
  found: Plan,
  members: readonly AppliedMember[],
  scope: PlanScope,
): Promise<ClusterReport> {
  const { step, spec, credentials } = inspection;
  const unread: Problem[] = [];
  const identified = await mapBounded(found.nodes, NODES_AT_ONCE, (node) => identify(inspection, node, unread));
  const { nodes, problems, hostnames, software } =
    scope === 'install'
      ? { nodes: identified, problems: [], software: undefined, hostnames: new Map() as ClusterReport['hostnames'] }
      : await planChanges(step, spec, credentials, identified, hasRun(found));
  const changed = { ...found, nodes, problems: [...found.problems, ...(problems.length > 0 ? problems : unread)] };
  // A node with a problem would also show as a degraded cluster, which explains less.
  const cluster =
    software &&
    changed.problems.length === 0 &&
    (await readClusterSoftware(step, spec, credentials, changed, software));
  const { plan, upgrades } = cluster ? decideUpgrades(spec, changed, cluster, scope === 'all') : { plan: changed };

  const joining = hasRun(plan) ? nodes.filter(({ state }) => state === 'maintenance') : [];
  for (const node of controlPlanesOf(spec).filter(({ name }) => joining.some((it) => it.name === name))) {
    const pinned = factsOf(documentsOf(await readPinnedConfig(step, spec, node)) ?? []).hostname;
    hostnames.set(node.name, { pinned });
  }
  const cni = scope === 'all' && plan.problems.length === 0 ? await readCni(inspection, plan) : undefined;
  return { plan, hostnames, cni, upgrades, ...(await askMembers(inspection, plan, members)) };
}

interface PlanInput {
  spec: Spec;
  scope: PlanScope;
  /** For a plan that is about one node: another that is down is not waited for, though the store still is. */
  briefly?: boolean;
  vacating?: string | undefined;
}

/** Finds out every step that a run would take, and every problem that can be foreseen. It changes nothing. */
export async function makePlan(step: Step, { spec, scope, briefly, vacating }: PlanInput): Promise<ClusterPlan> {
  const { reach } = spec.timeouts;
  // A run that holds the lock had its spec checked as it took that.
  if (!step.lock) await despiteOutages(step, reach, () => checkPrepared(step, spec, { planOnly: true }));
  const brief = { ...spec, timeouts: { ...spec.timeouts, reach: '1s' } };
  const found = await (briefly
    ? despiteOutages(step, reach, () => preflight({ ...step, startedAt: step.now() }, brief, vacating))
    : preflight(step, spec, vacating));
  return despiteOutages({ ...step, startedAt: step.now() }, reach, async () => {
    const unread: Problem[] = [];
    // Without an identity or a talosconfig, preflight has said why, and has examined no configured node.
    const talosconfig = found.identity && (await collecting([], () => readTalosconfig(step, spec)));
    const applied = talosconfig && (await collecting(unread, () => appliedRecord(step.store, spec).read()))?.value;
    const known = { ...found, problems: [...found.problems, ...unread] };
    const report = talosconfig
      ? await inspect(
          { step, spec, credentials: talosconfig.credentials },
          known,
          membersOnRecord(applied, found),
          scope,
        )
      : { plan: known, hostnames: new Map(), etcd: [], answering: [] };

    const { steps, problems } = decideSteps(spec, applied, report, scope);
    // A node that the guard would stop at is sound itself.
    const faulty = new Set(problems.flatMap(({ type, node }) => (type === 'QuorumAtRisk' ? [] : [node])));
    const nodes = report.plan.nodes.map((node): NodePlan =>
      faulty.has(node.name) ? { ...node, action: 'refuse' } : node,
    );
    return { ...report.plan, nodes, problems, steps, digest: digestOfValue(boundBy(spec, steps)) };
  });
}
