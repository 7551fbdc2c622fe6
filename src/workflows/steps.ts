// How each kind of step is taken, and the one loop that takes them.
import { toMs } from '../domain/duration.js';
import { gateBudget } from '../domain/gates/judge.js';
import { titleOf } from '../domain/plan/describe.js';
import { explainStop } from '../domain/plan/loss.js';
import type { PlanStep, StepOf } from '../domain/plan/steps.js';
import { label, listOf, throwIfAny } from '../domain/problems.js';
import { undeclaredWarning } from '../domain/readiness.js';
import type { Spec } from '../domain/spec/schema.js';
import { controlPlanesOf, membersOf } from '../domain/spec/views.js';
import { PULLS_AT_ONCE } from '../domain/upgrade/steps.js';
import { awaitWindow, settle } from './between.js';
import { awaitGates } from './children.js';
import { leave, resetAll } from './leaving.js';
import { awaitTokens, sendKeys } from './rotation.js';
import { TRANSFER_BUDGET } from './run/activity.js';
import { failureOf, problemsOf, together } from './run/failures.js';
import type { ShownActivity } from './run/run.js';
import { provision, turnOf, updateNodes, upgradeKubernetes } from './turns.js';
import { Walk } from './walk.js';

/** A DaemonSet replaces its pods one at a time. */
const ROLLOUT_MS_A_NODE = 30_000;

/** Shows the phase, and gives the step's activity its line in the web UI, which is the plan's own. */
function shown(
  walk: Walk,
  phase: string | undefined,
  waitingFor: string,
  budget: string,
  summary = titleOf(walk.plan, walk.index),
): ShownActivity {
  if (phase) walk.run.phase(phase);
  return { summary, waitingFor, budget };
}

async function passClosingGates(walk: Walk, { gates, voters }: StepOf<'gates'>): Promise<void> {
  const { run, spec, done, warnings } = walk;
  const { timeouts } = spec;
  const names = voters ?? controlPlanesOf(spec).map(({ name }) => name);
  const [, kubeconfig] = await together(
    gates.includes('etcd')
      ? walk.act(
          'awaitEtcd',
          shown(
            walk,
            'etcd',
            'every control plane to vote in etcd',
            timeouts.etcd,
            `Wait for ${listOf(names, 5)} to vote in etcd`,
          ),
        )
      : Promise.resolve(),
    gates.includes('kubeconfig')
      ? walk.act(
          'storeKubeconfig',
          shown(
            walk,
            undefined,
            'the kubeconfig to be stored',
            timeouts.reach,
            `Keep a valid kubeconfig at ${spec.kubeconfig.key}`,
          ),
        )
      : Promise.resolve(done.kubeconfig),
  );
  if (kubeconfig) done.kubeconfig = kubeconfig;
  if (gates.includes('kubernetes')) {
    const summary = `Wait for the Kubernetes API at ${walk.plan.identity?.endpoint}`;
    warnings.push(
      ...(await walk.act('awaitKubernetes', shown(walk, 'kubernetes', 'the Kubernetes API', timeouts.cni, summary))),
    );
  }
  if (gates.includes('workers')) {
    run.phase('workers', 'every worker to converge');
    const problems = await walk.background?.ended;
    walk.background = undefined;
    throwIfAny(problems ?? []);
  }
  if (gates.includes('cni')) {
    const summary = `Wait for ${spec.cni.daemonSet ?? 'the CNI'} and for every node to be Ready`;
    done.undeclared = await walk.act(
      'awaitCni',
      shown(walk, 'cni', 'the CNI, and every node to be Ready', timeouts.cni, summary),
    );
  }
  if (gates.includes('health')) {
    const { undeclared = [] } = done;
    await walk.act('checkHealth', shown(walk, 'health', 'talosctl health', timeouts.health, 'Run talosctl health'), {
      undeclared,
    });
  }
  if (gates.includes('staticPods'))
    await walk.act(
      'awaitControlPlanePods',
      shown(walk, 'health', "the control planes' pods", timeouts.health, "Wait for the control planes' pods"),
    );
  if (!gates.includes('cni')) return;
  done.healthy = true;
  warnings.push(...(done.undeclared ?? []).map((node) => undeclaredWarning(node, membersOf(spec))));
  for (const { name, state } of walk.plan.nodes) if (state !== 'held') run.node(name, 'healthy');
}

/** A step that takes its neighbours with it, or plans again, returns the index to go on at. */
type Take<Kind extends PlanStep['kind']> = (
  walk: Walk,
  step: StepOf<Kind>,
  timeouts: Spec['timeouts'],
) => Promise<number | void>;

const STEPS: { [Kind in PlanStep['kind']]: Take<Kind> } = {
  install: provision,
  repair: provision,
  await: provision,
  update: updateNodes,
  kubernetes: upgradeKubernetes,
  leave,
  reset: resetAll,
  gates: passClosingGates,
  settle: (walk) => settle(walk, walk.index),
  async hold(walk, step, { reach }): Promise<number | void> {
    const { run, spec } = walk;
    const { name } = step.node;
    if (step.running) {
      if (await awaitWindow(walk)) return 0;
      await awaitGates(run, turnOf(walk, walk.index, step.node), gateBudget(spec));
    }
    await walk.act(
      'recordHold',
      shown(walk, 'holding', "etcd's quorum", reach, `Record that ${label(step.node)} is held`),
    );
    await walk.act('drainHeld', { ...shown(walk, undefined, 'its pods to leave', spec.roll.drainTimeout), node: name });
    walk.note([step.node], 'held');
  },
  async quiesce(walk) {
    const budget = `${toMs(walk.spec.roll.drainTimeout) + toMs(walk.spec.timeouts.reach)}ms`;
    walk.warnings.push(
      ...(await walk.act('quiesce', shown(walk, 'stopping', 'the pods that use volumes to end', budget))),
    );
  },
  async powerOff(walk, { nodes }, { converge }) {
    for (const { name } of nodes) walk.run.node(name, 'powering off');
    await walk.act('powerOff', shown(walk, 'powering off', 'the machines to be off', converge));
    walk.note(nodes, 'off');
  },
  awaitMachines: (walk, _, { converge }) =>
    walk.act('awaitMachines', shown(walk, 'nodes', 'the machines to be on', converge)),
  async release(walk, { nodes }, { converge, cni }) {
    await walk.act(
      'releaseHeld',
      shown(walk, 'releasing', `${listOf(nodes.map(label))} to be Ready`, `${toMs(converge) + toMs(cni)}ms`),
    );
    walk.note(nodes, 'released');
  },
  async resume(walk, { nodes }, { etcd, converge, cni }) {
    await walk.act('resume', shown(walk, 'resuming', 'every kubelet', `${toMs(etcd) + toMs(converge) + toMs(cni)}ms`));
    walk.note(nodes, 'started');
  },
  keys: sendKeys,
  awaitTokens,
  publishCas: (walk, _, { converge }) =>
    walk.act('publishCas', shown(walk, undefined, 'every namespace to have both CAs', converge)),
  awaitRestart: (walk, { node }, { converge }) =>
    walk.act('awaitRestart', shown(walk, undefined, `you to restart the container ${node.name}`, converge)),
  async purge(walk) {
    walk.warnings.push(
      ...(await walk.act('purge', shown(walk, undefined, 'Kubernetes to forget the old keys', TRANSFER_BUDGET))),
    );
  },
  rotated: (walk, _, { converge }) =>
    walk.act('endRotation', shown(walk, 'proving', 'the old CAs to be refused', converge)),
  async planAgain(walk) {
    await walk.planAgain();
    return 0;
  },
  async bootstrap(walk, _, { etcd }) {
    const summary = `Bootstrap etcd on ${walk.spec.bootstrapNode}, unless it ever was`;
    const outcome = await walk.act(
      'bootstrapOnce',
      shown(walk, 'bootstrap', 'the ledger and the evidence of each control plane', etcd, summary),
    );
    walk.audit.note('bootstrap', (walk.done.bootstrap ??= outcome));
  },
  async adoptRebuilt(walk, _, { reach }) {
    walk.warnings.push(await walk.act('adoptRebuilt', shown(walk, undefined, 'the ledger', reach)));
  },
  async snapshot(walk): Promise<number | void> {
    if (await awaitWindow(walk)) return 0;
    const { backup, warnings = [] } = await walk.act(
      'takeSnapshot',
      shown(walk, 'snapshot', 'a snapshot of etcd', TRANSFER_BUDGET),
    );
    if (backup) walk.audit.note('snapshot', (walk.done.snapshot = backup.id));
    else walk.warnings.push(...warnings);
  },
  async pull(walk, { nodes }, { converge }) {
    const budget = `${Math.ceil(nodes.length / PULLS_AT_ONCE) * toMs(converge)}ms`;
    await walk.act('pullImages', shown(walk, 'pulling', `${listOf(nodes, 5)} to pull the images`, budget));
  },
  putBack: (walk, { node }, { converge }) =>
    walk.act('putBack', { ...shown(walk, undefined, 'its install', converge), node: node.name }),
  async manifests(walk, _, { cni }) {
    const budget = `${toMs(cni) + walk.spec.nodes.length * ROLLOUT_MS_A_NODE}ms`;
    const warnings = await walk.act(
      'syncManifests',
      shown(walk, 'manifests', "Talos's own manifests to roll out", budget),
      { budget },
    );
    walk.done.manifestWarnings = warnings;
    walk.warnings.push(...warnings);
  },
  async cni(walk, _, { cni }) {
    const outcome = await walk.act('applyCni', shown(walk, undefined, 'Kubernetes to take the CNI manifest', cni));
    if (typeof outcome === 'object') walk.warnings.push(...outcome.warnings);
  },
  labels: (walk, _, { cni }) =>
    walk.act('setLabels', shown(walk, 'labels', 'each Node to have its labels, annotations and taints', cni)),
  deleteNode: (walk, { name }, { converge }) =>
    walk.act('deleteStaleNode', shown(walk, undefined, `the Node ${name} to go`, converge)),
  record: (walk, _, { reach }) =>
    walk.act('recordApplied', shown(walk, undefined, 'the applied record to be written', reach), {
      undeclared: walk.done.undeclared ?? [],
    }),
  async schedules(walk) {
    const changing = walk.act('changeSchedules', { ...shown(walk, 'schedules', 'the schedules', '1m'), within: '1m' });
    walk.done.schedules = await changing.catch((error: unknown) => {
      if (walk.plan.command === 'destroy') throw error;
      // The cluster is right all the same.
      walk.warnings.push(
        `The schedules could not be updated. ${problemsOf(error)[0]?.message} Run: firstboot schedule`,
      );
      return [];
    });
  },
  async ingress(walk, _, { reach }) {
    try {
      walk.done.ingress = await walk.act('publishRoutes', shown(walk, 'ingress', 'Caddy to take the routes', reach));
    } catch (error) {
      // A Caddy that is down does not keep a cluster alive.
      if (walk.plan.command !== 'destroy') throw error;
      walk.warnings.push(
        `Its routes may still be in Caddy. ${problemsOf(error)[0]?.message} Once that is mended, run: firstboot destroy`,
      );
    }
  },
  checkBackup: (walk) => walk.act('checkBackup', shown(walk, 'checking', 'the backup to be checked', TRANSFER_BUDGET)),
  async saveEtcd(walk) {
    const { saved, warnings } = await walk.act(
      'saveSurvivor',
      shown(walk, 'saving', 'a snapshot of what survives', TRANSFER_BUDGET),
    );
    for (const id of saved ?? []) walk.saved.add(id);
    walk.warnings.push(...warnings);
  },
  wipe: (walk, _, { converge }) =>
    walk.act('emptyControlPlanes', shown(walk, 'wiping', 'every control plane to be empty', converge)),
  async recover(walk, { id }, { reach }) {
    walk.audit.note('snapshot', id);
    walk.done.recoveredOn = await walk.act(
      'recoverEtcd',
      shown(walk, 'recovering', 'the ledger and the evidence of each control plane', TRANSFER_BUDGET),
    );
    await walk.act(
      'wakeControlPlanes',
      shown(walk, 'etcd', 'the control planes', reach, 'Reboot any control plane that has given up joining'),
    );
  },
  async readBack(walk, _, { cni }) {
    const { kubeSystemUid, warnings } = await walk.act(
      'readBackCluster',
      shown(walk, 'kubernetes', 'the Kubernetes API', cni),
    );
    walk.done.kubeSystemUid = kubeSystemUid;
    walk.warnings.push(...warnings);
  },
  async restartKubelets(walk) {
    const { restarted, warnings } = await walk.act(
      'restartKubelets',
      shown(walk, 'kubelets', 'the kubelets to restart', TRANSFER_BUDGET),
    );
    walk.done.kubeletsRestarted = restarted;
    walk.warnings.push(...warnings);
  },
  async retire(walk, _, { reach }) {
    walk.done.generation = await walk.act(
      'retire',
      shown(walk, 'retiring', 'the evidence of each control plane', reach),
    );
  },
  forget: (walk, _, { reach }) => walk.act('recordDestroyed', shown(walk, undefined, 'the store', reach)),
};

export async function takeSteps(walk: Walk): Promise<void> {
  try {
    for (let { step } = walk; step; { step } = walk) {
      const take = STEPS[step.kind] as Take<PlanStep['kind']>;
      walk.index = (await take(walk, step, walk.spec.timeouts)) ?? walk.index + 1;
    }
  } catch (error) {
    // Without a control plane the workers might never answer, so they are no longer waited for.
    walk.background?.scope.cancel();
    const others = await walk.background?.ended;
    const problems = explainStop(walk.plan, walk.index, [...problemsOf(error), ...(others ?? [])], [...walk.saved]);
    // A machine that was installed is a member, also if the file drops it before a run has succeeded.
    const install = walk.plan.steps.findIndex(
      (it) => (it.kind === 'install' || it.kind === 'repair') && walk.installed.has(it.node.name),
    );
    const recording = {
      summary: 'Record the members',
      waitingFor: 'the applied record to be written',
      budget: walk.spec.timeouts.reach,
    };
    if (install >= 0)
      await walk.act('recordInstalled', recording, { nodes: [...walk.installed] }, install).catch(problemsOf);
    throw failureOf(problems);
  }
}
