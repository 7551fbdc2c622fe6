// What follows from a survey for each node and for the bootstrap, whatever the command.
import { decideBootstrap, situationFor } from '../bootstrap/decision.js';
import { distinctNodes, recordOf } from '../bootstrap/record.js';
import { bootstrapPlanOf, refusalProblem, UNKNOWN_BOOTSTRAP } from '../bootstrap/refusals.js';
import type { ControlPlaneEvidence } from '../etcd.js';
import { etcdEvidence } from '../machine.js';
import { judgeConfigs } from '../preflight/configs.js';
import { mediumWarnings } from '../preflight/medium.js';
import type { Problem, ProblemType } from '../problems.js';
import { matchNodes } from '../readiness.js';
import { isOpen } from '../rotation/record.js';
import type { Spec } from '../spec/schema.js';
import { controlPlanesOf, membersOf } from '../spec/views.js';
import { planNode, twinProblems } from './nodes.js';
import type { BootstrapPlan, NodePlan } from './plan.js';
import { type Findings, machineFor, type Survey } from './survey.js';

export interface Looking {
  /** The node that is replaced, whose old machine may still have its address. */
  vacated?: string | undefined;
  /** Whether a running node may be found at the address that it had. */
  moves?: boolean;
  /** Whether the command names what it erases, so that an earlier Talos's data holds no install back. */
  erasesTalosData?: boolean;
}

/**
 * A worker of a cluster that was begun but not bootstrapped may have no API until it is, as behind a VIP. Waiting for
 * it would keep a second start from ever getting that far.
 */
function workersMayBeSilent({ nodes }: Spec, found: Findings['found']): boolean {
  const running = nodes.flatMap(({ name, role }) => {
    const machine = found.get(name);
    return role === 'controlplane' && machine?.state === 'running' ? [machine] : [];
  });
  return running.length > 0 && !running.some(({ etcdMemberId }) => etcdMemberId);
}

/** Each control plane that is declared or on record, by the machine that would be it. */
function evidenceOfAll({ spec, ledger, applied, machines }: Survey, found: Findings['found']): ControlPlaneEvidence[] {
  const declared = controlPlanesOf(spec).map((node) => etcdEvidence(node, found.get(node.name)));
  const claimed = new Set(found.values());
  const recorded = applied?.members.filter(({ role, address }) => role === 'controlplane' && machines.has(address));
  const former = distinctNodes(declared, recordOf(ledger)?.controlPlanes ?? [], recorded ?? [])
    .slice(declared.length)
    .filter(({ address }) => !machines.has(address) || !claimed.has(machines.get(address)));
  return [...declared, ...former.map((node) => etcdEvidence(node, machines.get(node.address)))];
}

/** Refusals that only repeat a problem which is named already. */
const EXPLAINED_BY: Partial<Record<ProblemType, ProblemType>> = {
  ForeignNode: 'ForeignNode',
  LedgerMissing: 'KubeconfigInvalid',
};

function foreseeBootstrap(
  survey: Survey,
  etcd: ControlPlaneEvidence[],
  known: readonly Problem[],
): { bootstrap: BootstrapPlan; problems: Problem[] } {
  const { spec, ledger } = survey;
  if (ledger.state === 'unreadable') return { bootstrap: UNKNOWN_BOOTSTRAP, problems: [] };
  const listed = distinctNodes(spec.nodes, recordOf(ledger)?.controlPlanes ?? []);
  const asked = etcd.filter(({ address }) => listed.some((it) => it.address === address));
  const situation = { ...situationFor(spec, asked), ...survey, forecast: true };
  const decision = decideBootstrap(situation);
  const bootstrap = bootstrapPlanOf(situation, decision);
  if (decision.action !== 'refuse')
    return {
      bootstrap,
      problems: decision.action === 'call' || decision.action === 'confirm' ? survey.ledgerProblems : [],
    };
  const explained = known.some(({ type }) => type === EXPLAINED_BY[decision.type]);
  return { bootstrap, problems: explained ? [] : [refusalProblem(decision, ledger)] };
}

export function assess(survey: Survey, { vacated, moves = true, erasesTalosData = false }: Looking = {}): Findings {
  const { spec, configs, kubernetes } = survey;
  const found = new Map(
    spec.nodes.map((node) => [
      node.name,
      machineFor(moves ? survey : { ...survey, applied: undefined }, node, node.name === vacated),
    ]),
  );
  const facts = new Map(configs.nodes.map((it) => [it.node.name, it.facts]));
  const deferWorkers = workersMayBeSilent(spec, found);
  const planned = spec.nodes.map((node) =>
    planNode(survey, node, facts.get(node.name), found.get(node.name), { deferWorkers, erasesTalosData }),
  );
  const matches = matchNodes(membersOf(spec), kubernetes.state === 'read' ? kubernetes.nodes : []).declared;
  const nodes = planned.map(({ plan }, index): NodePlan => {
    const machine = found.get(plan.name);
    if (machine?.state !== 'running') return plan;
    return { ...plan, kubernetesName: plan.answersAt ? machine.kubernetesName : matches[index]?.node?.name };
  });
  const rules = judgeConfigs(spec, configs, found, survey.matchDisk, isOpen(survey.rotation));
  const nodeProblems = [
    ...rules.problems,
    ...configs.problems,
    ...planned.flatMap(({ problems }) => problems),
    ...twinProblems(nodes),
  ];
  const etcd = evidenceOfAll(survey, found);
  const { bootstrap, problems } = foreseeBootstrap(survey, etcd, [...survey.problems, ...nodeProblems]);
  const plan = {
    cluster: spec.cluster,
    identity: survey.identity,
    nodes,
    bootstrap,
    etcdRunning: [...found.values()].some((it) => it?.state === 'running' && it.etcdMemberId !== undefined),
    problems: survey.problems,
    warnings: [...rules.warnings, ...planned.flatMap(({ warnings }) => warnings), ...mediumWarnings(found)],
  };
  return {
    ...survey,
    plan,
    found,
    members: survey.applied?.members ?? [],
    etcd,
    nodeProblems,
    bootstrapProblems: problems,
  };
}
