// The plans of `remove`, `replace` and `destroy`.
import type { AppliedMember } from '../applied.js';
import { distinctNodes, recordOf } from '../bootstrap/record.js';
import { ledgerConflict } from '../bootstrap/refusals.js';
import type { RetireRequest } from '../bootstrap/retirement.js';
import { leadsTo } from '../endpoint.js';
import { type DeclaredVolume, etcdEvidence } from '../machine.js';
import { label, listOf, type Problem } from '../problems.js';
import { commandOf } from '../removal/action.js';
import { candidatesFor, declaredNode, knownMachines, stayingMembers } from '../removal/candidates.js';
import { decideRemoval, type RemovalDecision } from '../removal/decide.js';
import { isReused, presenceOf } from '../removal/presence.js';
import type { RemovalRequest } from '../request.js';
import { destroySteps, endpointProblems, leaveStep, replaceSteps, settleSteps } from '../removal/steps.js';
import type { LocalVolume } from '../removal/types.js';
import { restoreFailed } from '../restore/decision.js';
import { memberOf } from '../spec/views.js';
import { assess } from './assess.js';
import { guardedPlan } from './guards.js';
import type { ClusterPlan, Draft, RemovalPlan } from './plan.js';
import { inOrder, type PlanStep } from './steps.js';
import { pinnedConfig, type Survey, waitForSilent, workloadsOn } from './survey.js';

/** What a machine's /var takes with it. Text says why that is not known. */
export function volumesOn(survey: Survey, name: string, declared: readonly DeclaredVolume[]): LocalVolume[] | string {
  const { kubernetes } = survey;
  const folders = declared.flatMap(({ name: id, lost }): LocalVolume[] =>
    lost === 'directory' ? [{ kind: 'directory', name: id }] : [],
  );
  if (kubernetes.state === 'read') return [...folders, ...(workloadsOn(survey, name)?.volumes ?? [])];
  return `${kubernetes.reason}${folders.length > 0 ? `. Its config has ${listOf(folders.map((it) => it.name))} there` : ''}`;
}

function decide(survey: Survey, request: RemovalRequest): RemovalDecision & { others: AppliedMember[] } {
  const { machines, endpoints, facts } = survey;
  const known = knownMachines(survey);
  const candidates = candidatesFor(request, known, machines);
  const others = stayingMembers(request, known, candidates, machines);
  const found = candidates.map((it) => {
    const presence = presenceOf(it.member, machines);
    // `replace` boots such a machine in order to reset it, and only its pin tells of its volumes.
    const booted =
      presence.state === 'unbooted' && request.command === 'replace' && isReused(declaredNode(request), presence);
    return {
      ...it,
      presence: booted ? { ...presence, declaredVolumes: pinnedConfig(survey, request.node)?.volumes ?? [] } : presence,
    };
  });
  const running = found.flatMap(({ member, presence }) => (presence.state === 'running' ? [member] : []));
  const etcd = [...others, ...running].flatMap((it) =>
    it.role === 'controlplane' ? etcdEvidence(it, machines.get(it.address)) : [],
  );
  const decision = decideRemoval(request, { found, others, etcd, endpoints, discovery: facts?.discovery ?? false });
  const departures = decision.departures.map((it) => {
    const declared = it.presence.state === 'running' ? it.presence.declaredVolumes : [];
    return { ...it, volumes: volumesOn(survey, it.member.kubernetesName ?? it.member.name, declared) };
  });
  // A cluster that has never formed has nothing to restore.
  const unformed =
    !decision.hasQuorum &&
    ['retired', undefined].includes(recordOf(survey.ledger)?.state) &&
    !etcd.some(({ state }) => state === 'data');
  const next =
    'The cluster has not formed yet, so it has no member to take out. Declare the machines that it is to have, and run: firstboot up';
  const problems = decision.problems.map((it) => (unformed && it.type === 'QuorumAtRisk' ? { ...it, next } : it));
  return { ...decision, problems, departures, others };
}

/** The ledger and the applied record say what a cluster's machines are, and a file with none of them is another's. */
function recordProblems({ spec, ledger, applied }: Survey, { command }: RemovalRequest): Problem[] {
  if (ledger.state === 'conflict') return [ledgerConflict(ledger)];
  if (recordOf(ledger)?.state === 'restoring' && command !== 'destroy') {
    const message = `A restore of ${spec.cluster} has not finished, so its members are not settled.`;
    return [restoreFailed(message, 'Finish it with: firstboot restore. Then start again.')];
  }
  const recorded = distinctNodes(applied?.members ?? [], recordOf(ledger)?.controlPlanes ?? []);
  const declared = new Set(spec.nodes.map(({ address }) => address));
  if (recorded.length === 0 || recorded.some(({ address }) => declared.has(address))) return [];
  return [
    {
      type: 'ClusterMismatch',
      message: `The cluster ${spec.cluster} is ${listOf(recorded.map(label), 5)}, and this spec has none of those machines.`,
      next: "If this file is for a second cluster, give it a name of its own in `cluster`. Otherwise put the addresses back, or run the command beside that cluster's own file.",
    },
  ];
}

export function planRemoval(survey: Survey, request: RemovalRequest): Draft<RemovalPlan> {
  const { command, spec } = request;
  const refusals = [...survey.problems, ...recordProblems(survey, request)];
  const none = {
    departures: [],
    others: [],
    problems: refusals,
    warnings: [],
    hasQuorum: false,
    isEndpoint: false,
    waitingFor: undefined,
  };
  const decision = refusals.length > 0 ? none : decide(survey, request);
  const { departures, isEndpoint, others, waitingFor } = decision;
  const [old] = departures;
  const replaced = request.command === 'replace' ? declaredNode(request) : undefined;
  // While the old machine has the node's address, the new one can be found only at its lease.
  const occupied =
    replaced &&
    old?.presence.state === 'running' &&
    old.presence.at === replaced.address &&
    !isReused(replaced, old.presence);
  const findings = assess(survey, {
    vacated: occupied ? replaced.name : undefined,
    moves: false,
    erasesTalosData: true,
  });
  const { plan } = findings;
  plan.warnings = [...decision.warnings, ...(replaced ? plan.warnings : [])];
  const node = plan.nodes.find(({ name }) => name === replaced?.name);
  const inherited =
    replaced &&
    survey.endpoints.some((it) => leadsTo(it, memberOf(spec, replaced)) === 'only' && it !== survey.endpoints[0]);
  const movesEndpoint =
    survey.endpoints.length > 1 && !inherited && (isEndpoint || (!old && survey.kubernetes.state !== 'read'));
  const sound = decision.problems.length === 0;
  const replacement = node && sound ? replaceSteps(findings, request, node, old, movesEndpoint) : undefined;
  const what = old && `the ${replaced ? 'replacement' : 'removal'} of ${label(replaced ?? old.member)}`;
  const steps =
    request.command === 'destroy'
      ? destroySteps(findings, request, decision)
      : inOrder(
          what !== undefined &&
            old?.member.role === 'controlplane' &&
            spec.backup !== false && { kind: 'snapshot', before: what },
          replacement?.steps ?? inOrder(old && leaveStep('leave', old), settleSteps(findings, movesEndpoint)),
        );
  const own = [
    ...decision.problems,
    ...(replacement?.problems ?? []),
    ...(movesEndpoint ? endpointProblems(findings, node?.name) : []),
  ];
  const draft = guardedPlan(findings, command, sound ? steps : [], own);
  const passing = draft.problems.every(({ type }) => type === 'NodeUnreachable');
  return {
    ...draft,
    command,
    ...(command === 'destroy' && { nodes: [] }),
    generation: recordOf(survey.ledger)?.generation ?? 0,
    departures,
    survivors: others.filter(({ role }) => role === 'controlplane'),
    isEndpoint,
    successor: replacement?.successor,
    again: commandOf(request),
    waiting: waitingFor ? { reason: waitingFor } : node && passing ? waitForSilent(findings, [node]) : undefined,
  };
}

/** The plan of `retire`, which writes to the ledger and to no node. */
export function planRetirement(survey: Survey, request: RetireRequest): Draft<ClusterPlan> {
  const findings = assess(survey);
  const { ledger } = survey;
  const { expectedGeneration, reason, gone } = request;
  const step = { kind: 'retire', expectedGeneration, reason, gone, stopped: [] } satisfies PlanStep;
  const plan = { ...findings.plan, nodes: [], warnings: [] };
  return guardedPlan(
    { ...findings, plan },
    'retire',
    [step],
    ledger.state === 'conflict' ? [ledgerConflict(ledger)] : [],
  );
}
