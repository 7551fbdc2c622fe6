// Every activity, with what it is held to: a step of the stored plan, or a prepared spec. authority.ts has the reasons.
import { atPresentStage } from '../adapters/store/rotation.js';
import type { BackupQuery } from '../domain/backup/query.js';
import type { Boot } from '../domain/identity.js';
import { ingressAccessOf } from '../domain/ingress/plan.js';
import type { IngressResult } from '../domain/ingress/result.js';
import { openingFor } from '../domain/roll/window.js';
import { requireIngress } from '../domain/spec/parse.js';
import { type Core, coreOf, type Member } from '../domain/spec/views.js';
import type { Watch } from '../domain/status.js';
import type { Renewal } from '../domain/verify/lifetimes.js';
import { applyCni } from './apply-cni.js';
import { awaitPermission, forStep, type StepRef, withSpec } from './authority.js';
import { awaitCni } from './await-cni.js';
import { readBackups } from './backup/list.js';
import { pruneBackups } from './backup/prune.js';
import { takeBackup, takeLastResort, type Taken } from './backup/take.js';
import { adoptRebuilt, bootstrapOnce, retire } from './bootstrap.js';
import { type Cluster, type PlannedCluster, withNewBudget } from './cluster.js';
import { readDecrypted } from './diff/decrypted.js';
import { diffNodes } from './diff/diff-nodes.js';
import { findSpec } from './find-spec.js';
import { awaitEtcd, awaitKubernetes, checkHealth } from './gates.js';
import { awaitControlPlanePods } from './health/static-pods.js';
import { loadRoutes } from './ingress/load-routes.js';
import { applyConfig, awaitConvergence, type InstallJob, installJob, installNode } from './install.js';
import { storeKubeconfig } from './kubeconfig.js';
import { releaseLock, takeLock } from './lock.js';
import { deleteStaleNode, setLabels } from './nodes.js';
import { makePlan, permitPlan, planAgain } from './plan.js';
import { awaitMachines, powerOff } from './power/machines.js';
import { drainHeld, quiesce, recordHold, release, resume } from './power/service.js';
import {
  changeSchedules,
  recordApplied,
  recordDeparted,
  recordDestroyed,
  recordLeaving,
  recordMembers,
  writeAudit,
} from './records.js';
import { deleteLeftNode, drainLeaving, leaveEtcd, type LeaveJob, leaveJob } from './removal/leave.js';
import { resetMachine } from './removal/reset.js';
import { readBackCluster, restartKubelets, wakeControlPlanes } from './restore/aftermath.js';
import { checkBackup, saveSurvivor } from './restore/backups.js';
import { recoverEtcd } from './restore/recover.js';
import { emptyControlPlanes, restoring } from './restore/wipe.js';
import { type ChangeJob, changeJob, type TalosJob } from './roll/job.js';
import { forgetTurnOf, passGates } from './roll/gates.js';
import { applyChange, rebootNode } from './roll/send.js';
import { awaitNode, drainNode, uncordonNode } from './roll/turn.js';
import { endRotation } from './rotation/end.js';
import { publishCas, purge, tokensRenewedAt } from './rotation/kubernetes.js';
import { awaitRestart, beginStage, sendStage } from './rotation/stage.js';
import { asActivity } from './runtime/as-activity.js';
import type { ActivityContext, Ports } from './runtime/context.js';
import { despiteOutages } from './runtime/poll.js';
import { installEarly, putAllBack, putBack } from './upgrade/early.js';
import { noteManifestsDue, pullImages, syncManifests } from './upgrade/images.js';
import { awaitTalos, installTalos, rebootIntoTalos } from './upgrade/talos.js';
import { announceReport } from './verify/announce.js';
import { inspectCluster } from './verify/inspect.js';
import { renewKubeconfig, renewTalosconfig } from './verify/renew.js';

const installing = <Input extends object, Output>(work: (job: InstallJob, input: Input) => Promise<Output>) =>
  forStep(['install', 'repair', 'await'], (cluster, step, input: Input & StepRef) =>
    work(installJob(cluster, step), input),
  );

const changing = <Output>(work: (job: ChangeJob) => Promise<Output>) =>
  forStep(['update', 'kubernetes'], (cluster, step, input: StepRef & { lastTry?: boolean | undefined }) =>
    work(changeJob(cluster, step, input)),
  );

const upgrading = <Output>(work: (job: TalosJob) => Promise<Output>) =>
  changing(async ({ call, ...job }) => (call.kind === 'talos' ? work({ ...job, call }) : undefined));

const leaving = <Output>(work: (job: LeaveJob, cluster: PlannedCluster) => Promise<Output>) =>
  forStep(['leave', 'reset'], (cluster, step) => work(leaveJob(cluster, step), cluster));

const renewing = (work: (context: ActivityContext, core: Core) => Promise<Renewal>) =>
  withSpec(async (cluster) => {
    const spec = await despiteOutages(cluster, cluster.spec.timeouts.reach, () =>
      atPresentStage(cluster.store, cluster.spec),
    );
    return work(cluster, coreOf(spec));
  });

/** The activities of one node's turn. */
const nodeActivities = {
  applyConfig: installing(applyConfig),
  awaitConvergence: installing((job, { sentTo }: { sentTo: Partial<Boot> }) => awaitConvergence(job, sentTo)),
  installNode: installing(installNode),
  drainNode: changing(drainNode),
  installTalos: upgrading(installTalos),
  installEarly: upgrading(installEarly),
  rebootIntoTalos: upgrading(rebootIntoTalos),
  awaitTalos: upgrading(awaitTalos),
  applyChange: changing((job) => (job.call.kind === 'config' && job.call.rebootOnly ? rebootNode : applyChange)(job)),
  awaitNode: changing(awaitNode),
  uncordonNode: changing(uncordonNode),
  recordLeaving: leaving((job, cluster) =>
    forgetTurnOf(cluster, job.member.name).then(() => recordLeaving(cluster, job)),
  ),
  drainLeaving: leaving(drainLeaving),
  leaveEtcd: leaving(leaveEtcd),
  resetMachine: leaving(async (job) => (job.action === 'forget' ? undefined : resetMachine(job))),
  deleteLeftNode: leaving(deleteLeftNode),
  recordDeparted: leaving((job, cluster) => recordDeparted(cluster, job)),
};

const clusterActivities = {
  passGates: forStep(['update', 'leave', 'hold', 'settle'], (cluster, step, input: StepRef & { closing?: boolean }) =>
    passGates(cluster, step, input),
  ),
  findWindow: forStep(
    ['snapshot', 'update', 'kubernetes', 'leave', 'hold', 'keys'],
    (cluster, _, { workMs }: { workMs: number }) =>
      Promise.resolve(openingFor(cluster.spec.roll.window ?? [], cluster.now(), workMs)),
  ),
  recordHold: forStep(['hold'], recordHold),
  drainHeld: forStep(['hold'], drainHeld),
  quiesce: forStep(['quiesce'], quiesce),
  powerOff: forStep(['powerOff'], powerOff),
  awaitMachines: forStep(['awaitMachines'], awaitMachines),
  releaseHeld: forStep(['release'], release),
  resume: forStep(['resume'], resume),
  beginStage: forStep(['keys'], beginStage),
  sendStage: forStep(['keys'], (cluster, step, { batch }: { batch: number }) => sendStage(cluster, step, batch)),
  publishCas: forStep(['publishCas'], publishCas),
  awaitRestart: forStep(['awaitRestart'], awaitRestart),
  purge: forStep(['purge'], purge),
  tokensRenewedAt: forStep(['awaitTokens'], tokensRenewedAt),
  endRotation: forStep(['rotated'], endRotation),
  bootstrapOnce: forStep(['bootstrap'], bootstrapOnce),
  adoptRebuilt: forStep(['adoptRebuilt'], adoptRebuilt),
  awaitEtcd: forStep(['gates'], (cluster, { voters }) => awaitEtcd(cluster, voters)),
  storeKubeconfig: forStep(['gates'], storeKubeconfig),
  awaitKubernetes: forStep(['gates'], awaitKubernetes),
  awaitCni: forStep(['gates'], (cluster) => awaitCni(cluster, { restored: cluster.plan.command === 'restore' })),
  checkHealth: forStep(['gates'], (cluster, _, { undeclared }: { undeclared: Member[] }) =>
    checkHealth(cluster, undeclared),
  ),
  awaitControlPlanePods: forStep(['gates'], awaitControlPlanePods),
  applyCni: forStep(['cni'], async (cluster) =>
    applyCni(cluster, cluster.spec, (await readDecrypted(cluster.store, cluster.spec)).cniNames),
  ),
  setLabels: forStep(['labels'], setLabels),
  deleteStaleNode: forStep(['deleteNode'], deleteStaleNode),
  pullImages: forStep(['pull'], async (cluster, step, input: StepRef) => {
    await pullImages(cluster, step);
    // The upgrade has begun once every image is there.
    if (cluster.plan.steps[input.step + 1]?.kind === 'pull') return;
    await despiteOutages(withNewBudget(cluster), cluster.spec.timeouts.reach, () => noteManifestsDue(cluster));
  }),
  putBack: forStep(['putBack'], putBack),
  putAllBack: forStep(['update'], (cluster, _, input: StepRef) => putAllBack(cluster, input)),
  syncManifests: forStep(['manifests'], (cluster, _, { budget }: { budget: string }) => syncManifests(cluster, budget)),
  takeSnapshot: forStep(['snapshot'], (cluster, { before, lastResort }): Promise<Partial<Taken>> => {
    const note = `before ${before}`.slice(0, 300);
    return lastResort ? takeLastResort(cluster, note) : takeBackup(cluster, { spec: cluster.spec, note });
  }),
  checkBackup: forStep(['checkBackup'], checkBackup),
  saveSurvivor: forStep(['saveEtcd'], (cluster) => saveSurvivor(restoring(cluster))),
  emptyControlPlanes: forStep(['wipe'], (cluster, { blank }) => emptyControlPlanes(restoring(cluster), blank)),
  recoverEtcd: forStep(['recover'], (cluster) => recoverEtcd(restoring(cluster))),
  wakeControlPlanes: forStep(['recover'], (cluster) => wakeControlPlanes(restoring(cluster))),
  readBackCluster: forStep(['readBack'], (cluster) => readBackCluster(restoring(cluster))),
  restartKubelets: forStep(['restartKubelets'], (cluster, { nodes }) => restartKubelets(restoring(cluster), nodes)),
  retire: forStep(['retire'], retire),
  recordApplied: forStep(['record'], recordApplied),
  recordInstalled: forStep(['install', 'repair'], (cluster, _, { nodes }: { nodes: string[] }) =>
    recordMembers(
      cluster,
      cluster.plan.nodes.filter(({ name, state }) => state === 'configured' || nodes.includes(name)),
    ),
  ),
  recordDestroyed: forStep(['forget'], recordDestroyed),
  changeSchedules: forStep(['schedules'], changeSchedules),
  publishRoutes: forStep(['ingress'], (cluster, { hosts }) => publishRoutes(cluster, hosts.length === 0)),
};

function publishRoutes(cluster: Cluster, withdraw = false): Promise<IngressResult> {
  const ingress = requireIngress(cluster.spec);
  return loadRoutes(cluster, ingressAccessOf(cluster.spec, withdraw ? { ...ingress, routes: [] } : ingress));
}

const activities = {
  lockCluster: takeLock,
  releaseLock,
  endOrphan: (context: ActivityContext, { workflowId, owner }: { workflowId: string; owner: string }) =>
    context.runs.endOrphan(workflowId, owner),
  makePlan,
  permitPlan,
  planAgain,
  awaitPermission,
  writeAudit,
  ...nodeActivities,
  ...clusterActivities,
  findSpec,
  diffNodes,
  announceReport,
  inspectCluster: withSpec((cluster, { budget }: { budget: string }) =>
    inspectCluster(cluster, { spec: cluster.spec, budget }),
  ),
  renewTalosconfig: renewing(renewTalosconfig),
  renewKubeconfig: renewing(renewKubeconfig),
  loadRoutes: withSpec((cluster) => publishRoutes(cluster)),
  takeBackup: withSpec((cluster) => takeBackup(cluster, { spec: cluster.spec })),
  pruneBackups: withSpec((cluster, { taken }: { taken: string }) =>
    pruneBackups(cluster, { core: coreOf(cluster.spec), backup: cluster.spec.backup, taken }),
  ),
  readBackups: withSpec((cluster, { query }: { query: BackupQuery }) =>
    readBackups(cluster, { core: coreOf(cluster.spec), backup: cluster.spec.backup, query }),
  ),
};

type Activities = typeof activities;
export type ActivityName = keyof Activities;
export type ActivityInput<Name extends ActivityName> = Parameters<Activities[Name]>[1];
export type ActivityOutput<Name extends ActivityName> = Awaited<ReturnType<Activities[Name]>>;
export type StepActivity = keyof typeof nodeActivities | keyof typeof clusterActivities;
/** What the activity of a step needs beside the step. */
export type MoreInput<Name extends StepActivity> = Omit<ActivityInput<Name>, keyof StepRef>;

export interface LocalActivities {
  canSetSearchAttributes(): Promise<boolean>;
}

type Work = (context: ActivityContext, input: never) => Promise<unknown>;

export function createActivities(
  ports: Ports,
): LocalActivities & Record<string, (input: never, watch?: Watch) => Promise<unknown>> {
  const entries = Object.entries<Work>(activities).map(([name, work]) => [name, asActivity(ports, work)] as const);
  return { ...Object.fromEntries(entries), canSetSearchAttributes: () => ports.runs.canSetSearchAttributes() };
}
