// The steps that take machines out of a cluster, and that bring the rest of it up to their leaving.
import { recordOf } from '../bootstrap/record.js';
import { hasLabels } from '../labels.js';
import { bootstrapStep, installStep, kubeconfigStep } from '../plan/apply.js';
import { cniStep, finish, labelsStep, recordStep } from '../plan/finish.js';
import { imagesToJoinWith } from '../plan/software.js';
import { hardwareIn } from '../plan/members.js';
import type { NodePlan, RemovalPlan } from '../plan/plan.js';
import { type AwaitStep, inOrder, type InstallStep, type LeaveStep, type PlanStep, stepNode } from '../plan/steps.js';
import type { Findings } from '../plan/survey.js';
import { diskIdentityOf } from '../preflight/install-disk.js';
import { nodeProblem, type Problem } from '../problems.js';
import { updateSteps } from '../roll/order.js';
import type { Role } from '../spec/fields.js';
import { commandOf } from './action.js';
import { declaredNode } from './candidates.js';
import type { RemovalDecision } from './decide.js';
import { isReused } from './presence.js';
import type { RemovalRequest } from '../request.js';
import type { Departure } from './types.js';

/** A change that a departure brings with it: the mesh's peers, and an endpoint that was the machine that leaves. */
const FOLLOWS = { peers: /\.peers$/, endpoint: /\.(peers|endpoint|issuerURL|certSANs|certExtraSANs)$/ };

/** Any other change to a config waits for `up`. */
function followsDeparture({ change }: NodePlan, paths: RegExp): boolean {
  if (!change || change.reboot || change.rekey === 'own' || change.effect === 'stage' || change.effect === 'staged')
    return false;
  return change.effect === 'finish' || (change.paths.length > 0 && change.paths.every((path) => paths.test(path)));
}

export function leaveStep(
  kind: LeaveStep['kind'],
  { member, presence, action, wipeDisks, lockedVolumes }: Departure,
): LeaveStep {
  const disks = action === 'reset' ? ['systemDisk' in presence ? presence.systemDisk : undefined, ...wipeDisks] : [];
  return {
    kind,
    node: stepNode(member),
    hardware: member.hardware,
    action,
    disks: disks.map(diskIdentityOf),
    lockedVolumes,
  };
}

export function destroySteps(
  findings: Findings,
  request: RemovalRequest & { command: 'destroy' },
  { departures, hasQuorum }: RemovalDecision,
): PlanStep[] {
  const { spec, ledger, schedules } = findings;
  const controlPlanes = departures.filter(({ member }) => member.role === 'controlplane');
  const hasData = findings.etcd.some(({ state }) => state === 'data' || state === 'member');
  const resets = (role: Role, batch: number): PlanStep[] =>
    departures.filter(({ member }) => member.role === role).map((it) => ({ ...leaveStep('reset', it), batch }));
  // One that has just been seen empty at its lease does not answer at its own address.
  const gone = controlPlanes.flatMap(({ member: { address, maintenanceAddress = address }, action }) =>
    action === 'forget' || maintenanceAddress !== address ? address : [],
  );
  const stopped = controlPlanes.some(({ action }) => action === 'stop')
    ? departures.filter(({ action }) => action === 'stop')
    : [];
  return inOrder(
    (hasQuorum || hasData) &&
      spec.backup !== false && {
        kind: 'snapshot',
        before: `the end of ${spec.cluster}`,
        ...(!hasQuorum && { lastResort: true }),
      },
    { kind: 'schedules', changes: schedules },
    spec.ingress && { kind: 'ingress', hosts: [], changed: true },
    // A worker that reboots needs the control planes for its certificate, and would not answer without them.
    resets('worker', 1),
    resets('controlplane', 2),
    {
      kind: 'retire',
      expectedGeneration: recordOf(ledger)?.generation ?? 0,
      reason: 'firstboot destroy',
      gone: [...new Set([...gone, ...request.gone])],
      stopped: stopped.map(({ member }) => member.name),
    },
    { kind: 'forget' },
  );
}

/** Brings the nodes that stay up to the departure, and records as much of the spec as the cluster then runs. */
export function settleSteps(findings: Findings, movesEndpoint: boolean, replaced?: NodePlan, held = false): PlanStep[] {
  const { spec, plan } = findings;
  const others = plan.nodes.filter((node) => node !== replaced);
  const following = others.filter(
    (node) => (movesEndpoint || spec.mesh) && followsDeparture(node, movesEndpoint ? FOLLOWS.endpoint : FOLLOWS.peers),
  );
  const up = plan.nodes.filter((node) => node === replaced || node.state === 'configured');
  const labels = labelsStep(findings);
  const behind = others.filter((node) => node.action !== 'none' && !following.includes(node));
  const relabelled = labels?.changed && labels.nodes.some((name) => name !== replaced?.name);
  const reached = behind.length === 0 && !held && !relabelled && !cniStep(findings)?.changed;
  if (!reached) {
    const why = findings.nodeProblems.find(({ node }) => behind.some(({ name }) => name === node))?.message;
    plan.notUpgraded = [
      `${why ?? 'The file has other changes, which were not applied.'} See what is left to do with: firstboot plan`,
    ];
    plan.warnings.push(...plan.notUpgraded);
  }
  const only = [...following, ...(replaced ? [replaced] : [])].map(({ name }) => name);
  const own = spec.nodes.find(({ name }) => name === replaced?.name);
  const updates = updateSteps(findings, following).map(({ pause: _, ...step }) => step);
  return inOrder(
    updates.length > 0 && (movesEndpoint ? { kind: 'gates', gates: ['kubeconfig'] } : kubeconfigStep(findings)),
    updates,
    finish(findings, {
      gates: !replaced ? 'none' : up.length === plan.nodes.length && !findings.applied?.shutdown ? 'all' : 'some',
      voters: up.flatMap(({ name, role }) => (role === 'controlplane' ? name : [])),
      inKubernetes: own && hasLabels(own) ? [{ kind: 'labels', nodes: [own.name], changed: true, only: true }] : [],
      record: { ...recordStep(findings, reached), ...(!reached && { only }), replaced: replaced?.name },
      publishes: true,
    }),
  );
}

/** Every node that still has the old endpoint must get the new one in this run, since `up` needs the API. */
export function endpointProblems({ plan, found, identity }: Findings, replaced: string | undefined): Problem[] {
  return plan.nodes.flatMap((node) => {
    const machine = found.get(node.name);
    const stays = node.name !== replaced && machine?.state === 'running' && machine.endpoint !== identity?.endpoint;
    const evidence = 'needs the new endpoint now, and its config has other changes too';
    const next =
      'Take the other changes out of the file, and start again. Afterwards put them back, and run: firstboot up';
    return stays && !followsDeparture(node, FOLLOWS.endpoint) ? nodeProblem('InvalidConfig', node, evidence, next) : [];
  });
}

interface Replacement {
  steps: PlanStep[];
  problems: Problem[];
  successor?: RemovalPlan['successor'];
}

/** The new machine is held to every check of an install before the old one is touched. */
export function replaceSteps(
  findings: Findings,
  request: RemovalRequest,
  node: NodePlan,
  old: Departure | undefined,
  movesEndpoint: boolean,
): Replacement {
  const declared = declaredNode({ spec: findings.spec, node: node.name });
  const reused = old !== undefined && isReused(declared, old.presence);
  const blank = node.state === 'maintenance';
  const images = imagesToJoinWith(findings, node);
  const enrol = node.role === 'controlplane' && bootstrapStep(findings.plan);
  const provision: InstallStep | AwaitStep =
    old || blank
      ? { ...installStep('install', node), images, ...(reused && { disk: undefined }) }
      : { kind: 'await', node: stepNode(node) };
  // Talos takes no reset in maintenance mode. With a config it boots from its old data, and can then be erased.
  const unbooted = reused && old.presence.state === 'unbooted';
  if (unbooted)
    Object.assign(old, {
      action: 'reset',
      member: { ...old.member, address: node.address, hardware: hardwareIn(node) },
    });
  const why =
    old?.presence.state === 'running' && old.presence.at === node.address
      ? 'the machine at its address does not have the identity that the file declares'
      : 'the machine at its address is configured already';
  const next = `Boot the new machine from Talos's install medium, and declare where it answers (address, or maintenanceAddress). Then run: ${commandOf(request)}`;
  const missing = old && !reused && node.state === 'configured';
  return {
    steps: inOrder(
      unbooted && inOrder(enrol, { ...installStep('install', node), images }),
      old && [leaveStep('leave', old), { kind: 'planAgain' }],
      enrol,
      (provision.kind === 'install' || !(node.converged || node.change)) && provision,
      settleSteps(findings, movesEndpoint, node, images !== undefined || (!old && !blank && node.action !== 'none')),
    ),
    problems: missing
      ? [nodeProblem('WrongMachine', node, `has no new machine in maintenance mode: ${why}`, next)]
      : [],
    successor:
      blank && !reused
        ? { name: node.name, address: node.address, hardware: hardwareIn(node), disk: node.disk }
        : undefined,
  };
}
