import { digestOfValue } from '../../adapters/digest.js';
import { readLocalVolumes } from '../../adapters/kubernetes/removal.js';
import { resolveEndpoint } from '../../adapters/resolve-endpoint.js';
import { appliedRecord } from '../../adapters/store/catalog.js';
import type { AppliedMember } from '../../domain/apply/applied.js';
import { recordOf } from '../../domain/bootstrap/record.js';
import { refusalProblem } from '../../domain/bootstrap/refusals.js';
import { factsOf } from '../../domain/config/facts.js';
import { toMs } from '../../domain/duration.js';
import { ProblemError } from '../../domain/problems.js';
import { matchNodes } from '../../domain/readiness.js';
import {
  type Candidate,
  declaredMembers,
  type Known,
  toDestroy,
  toRemove,
  toReplace,
} from '../../domain/removal/candidates.js';
import { decideRemoval, erasedBy, type RemovalReport } from '../../domain/removal/decide.js';
import { unlistedMembers } from '../../domain/removal/quorum.js';
import { asSeen } from '../../domain/removal/record.js';
import { isNamed, type RemovalRequest } from '../../domain/removal/request.js';
import type { Departure, RemovalPlan } from '../../domain/removal/types.js';
import type { Spec } from '../../domain/spec/schema.js';
import { coreOf, membersOf } from '../../domain/spec/views.js';
import { checkPrepared } from '../apply/prepared.js';
import { gatherEvidence } from '../bootstrap/evidence.js';
import { readLedger } from '../bootstrap/ledger.js';
import { readNodesOf } from '../health/nodes.js';
import { controlTarget, withKubernetes } from '../node/calls.js';
import { configOf } from '../node/observe.js';
import { readClusterFacts } from '../preflight/inputs.js';
import { documentsOf } from '../roll/node-state.js';
import { collecting, type Look, poll } from '../runtime/poll.js';
import type { Step } from '../runtime/step.js';
import { readTalosconfig } from '../store/secrets.js';
import { type Asking, impatient, locate } from './locate.js';
import { checkSuccessor, isUnderWay } from './successor.js';

/** Kubernetes may be down, or never have been up, and then adds nothing. */
async function readStrays(step: Step, spec: Spec): Promise<AppliedMember[]> {
  const members = membersOf(spec);
  const nodes = await collecting([], () => withKubernetes(step, spec, (api) => readNodesOf(step, spec, api, members)));
  return (nodes?.ok ? matchNodes(members, nodes.value).undeclared : []).flatMap(
    ({ name, addresses: [address], controlPlane, leftBy }): AppliedMember[] =>
      address && !leftBy
        ? [{ name, address, role: controlPlane ? 'controlplane' : 'worker', kubernetesName: name }]
        : [],
  );
}

async function readKnown(
  step: Step,
  { command, spec }: RemovalRequest,
  idHash: string,
): Promise<Known & { generation: number }> {
  const [view, { value }, strays] = await Promise.all([
    readLedger(step, { cluster: spec.cluster, idHash }),
    appliedRecord(step.store, spec).read(),
    command === 'replace' ? [] : readStrays(step, impatient(spec)),
  ]);
  if (view.state === 'conflict') {
    const reason = `the ledger record ${view.reason}`;
    throw new ProblemError(refusalProblem({ row: 2, action: 'refuse', type: 'LedgerConflict', reason }, view));
  }
  const { state, generation = 0, controlPlanes = [] } = recordOf(view) ?? {};
  if (state === 'restoring' && command !== 'destroy') {
    const message = `A restore of ${spec.cluster} has not finished, so its members are not settled. Nothing was changed.`;
    throw new ProblemError({
      type: 'RestoreFailed',
      message,
      next: 'Finish it with: firstboot restore. Then start again.',
    });
  }
  const current = value?.idHash === idHash && value.generation >= generation ? value : undefined;
  const { members = [], departed = [], replacing = [] } = current ?? {};
  const ledger = controlPlanes.map((it): AppliedMember => ({ ...it, role: 'controlplane' }));
  return { members, departed, replacing, ledger, strays, generation };
}

async function candidatesOf(asking: Asking, request: RemovalRequest, known: Known): Promise<Candidate[]> {
  if (request.command === 'destroy') return toDestroy(request.spec, known);
  if (request.command === 'remove') {
    const { members, departed, ledger, strays } = known;
    const declared = declaredMembers(request.spec, known);
    if ([declared, members, departed, ledger, strays].flat().some((it) => isNamed(it, request.node)))
      return toRemove(request, known);
    const controlPlanes = declared.filter(({ role }) => role === 'controlplane');
    const etcd = await gatherEvidence(asking.step, impatient(asking.access), asking.credentials, controlPlanes);
    return toRemove(request, { ...known, strays: [...strays, ...unlistedMembers(etcd, controlPlanes)] });
  }
  const candidate = toReplace(request, known);
  return (await isUnderWay(asking, request, candidate.member, known)) ? [] : [candidate];
}

/** The nodes that stay: the declared ones, and each other member that has not been removed yet. */
function othersOf(request: RemovalRequest, known: Known, leaving: readonly Candidate[]): AppliedMember[] {
  if (request.command === 'destroy') return [];
  const declared = declaredMembers(request.spec, known);
  const names = new Set(declared.map(({ name }) => name));
  const taken = new Set([...declared, ...leaving.map(({ member }) => member)].map(({ address }) => address));
  const undeclared = [...known.members, ...known.ledger].filter(
    ({ name, address }) => !names.has(name) && !taken.has(address) && taken.add(address),
  );
  return [...declared.filter(({ name }) => request.command !== 'replace' || name !== request.node), ...undeclared];
}

async function liveEndpoint({ step, access, credentials }: Asking, address: string): Promise<string[]> {
  const answer = await step.talos.read(controlTarget(step, access, address, credentials), ['activeConfig']);
  const config = answer.ok ? configOf(answer.value.resources.activeConfig) : undefined;
  return [factsOf(documentsOf(config ?? '') ?? []).endpoint ?? []].flat();
}

type Inspection = Pick<RemovalReport, 'found' | 'others' | 'etcd'> & { endpoints: string[] };

async function inspect(asking: Asking, request: RemovalRequest, known: Known, pinned: string): Promise<Inspection> {
  const { step, access, credentials } = asking;
  const find = (candidates: Candidate[]): Promise<RemovalReport['found']> =>
    Promise.all(candidates.map(async (it) => ({ ...it, presence: await locate(asking, it.member) })));
  const candidates = await candidatesOf(asking, request, known);
  const others = othersOf(request, known, candidates);
  const found = await find(candidates);
  if (!found.some(({ member }) => member.role === 'controlplane')) return { found, others, etcd: [], endpoints: [] };

  const voting = [
    ...others,
    ...found.flatMap(({ member, presence }) => (presence.state === 'running' ? [member] : [])),
  ];
  const controlPlanes = voting.filter(({ role }) => role === 'controlplane');
  const etcd = await gatherEvidence(step, impatient(access), credentials, controlPlanes);
  if (request.command !== 'destroy') {
    const healthy = etcd.filter(({ state }) => state === 'member');
    const endpoints = await Promise.all(healthy.map(({ address }) => liveEndpoint(asking, address)));
    return { found, others, etcd, endpoints: [...new Set([pinned, ...endpoints.flat()])] };
  }
  // A member that is in no file and no record would keep the old cluster's data.
  const unlisted = unlistedMembers(etcd, found.map(asSeen)).map((member) => ({ member }));
  return { found: [...found, ...(await find(unlisted))], others, etcd, endpoints: [] };
}

async function withVolumes(step: Step, spec: Spec, departure: Departure): Promise<Departure> {
  const { kubernetesName, name } = departure.member;
  const answer = await collecting([], () =>
    withKubernetes(step, impatient(spec), (api) => readLocalVolumes(api, kubernetesName ?? name)),
  );
  return {
    ...departure,
    volumes: answer?.ok ? answer.value.slice(0, 200) : (answer?.reason ?? 'there is no kubeconfig'),
  };
}

/** Finds the machines that a request is about, what would become of each, and what stands in the way. It changes nothing. */
export function planRemoval(step: Step, request: RemovalRequest): Promise<RemovalPlan> {
  const { command, spec } = request;
  const { cluster, timeouts } = spec;
  return poll(step, { budget: timeouts.reach, leastMs: 500 }, async (): Promise<Look<RemovalPlan>> => {
    if (!step.lock) await checkPrepared(step, spec, { planOnly: true });
    const { identity, facts } = await readClusterFacts(step, coreOf(spec));
    const { credentials } = await readTalosconfig(step, spec);
    const { generation, ...known } = await readKnown(step, request, identity.idHash);
    const asking = { step, access: command === 'replace' ? impatient(spec) : spec, credentials };
    const report = await inspect(asking, request, known, identity.endpoint);
    const endpoints = await Promise.all(report.endpoints.map(resolveEndpoint));
    const { waitingFor, ...decision } = decideRemoval(request, { ...report, endpoints, discovery: facts.discovery });
    const [departure] = decision.departures;
    const next =
      request.command === 'replace' && departure && decision.problems.length === 0
        ? await checkSuccessor(step, request, departure)
        : undefined;
    const problems = [...decision.problems, ...(next?.problems ?? [])];
    const reason = waitingFor ?? next?.waitingFor;
    if (reason && problems[0] && step.now() < step.startedAt + toMs(timeouts.reach)) {
      const [first, ...rest] = problems;
      return { reason, budget: '30d', timeout: () => [first, ...rest] };
    }

    const departures =
      command !== 'destroy' && departure ? [await withVolumes(step, spec, departure)] : decision.departures;
    const successor = next?.successor;
    const survivors = report.others.filter(({ role }) => role === 'controlplane');
    const digest = digestOfValue(erasedBy({ departures, successor }));
    return {
      done: { command, cluster, identity, generation, ...decision, departures, survivors, successor, problems, digest },
    };
  });
}
