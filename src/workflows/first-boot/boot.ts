import { isCancellation } from '@temporalio/workflow';
import { type ClusterPlan, stepsOf } from '../../domain/apply/steps.js';
import type { ClusterIdentity, Plan } from '../../domain/plan.js';
import { undeclaredWarning } from '../../domain/readiness.js';
import type { BootstrapOutcome, FirstBootResult } from '../../domain/results.js';
import type { SpecNode } from '../../domain/spec/schema.js';
import { controlPlanesOf, type Member, membersOf } from '../../domain/spec/views.js';
import { recordApplied } from '../apply/record.js';
import { problemsOf, together } from '../run/failures.js';
import type { Change } from '../run/lock.js';
import { setLabels } from './labels.js';
import type { Provisioning } from './provisioning.js';
import {
  applyCni,
  awaitCni,
  awaitEtcd,
  awaitKubernetes,
  bootstrapOnce,
  checkHealth,
  storeKubeconfig,
} from './steps.js';

/** Brings back the control planes that etcd is missing, one at a time, since every later step needs their votes. */
export async function repairControlPlanes(
  { run, spec }: Change,
  plan: ClusterPlan,
  identity: ClusterIdentity,
  nodes: Provisioning,
): Promise<SpecNode[]> {
  const repairs = stepsOf(plan.steps, 'repair');
  const missing = controlPlanesOf(spec).filter(({ name }) => repairs.some(({ node }) => node.name === name));
  // With etcd running this makes no call. It puts each control plane on record before it can hold data.
  if (missing.length > 0) await bootstrapOnce(run, spec, identity);
  for (const node of missing) {
    run.phase('repair', `${node.name} to converge`);
    await nodes.all([node]);
    await awaitEtcd(run, spec, [node]);
  }
  return missing;
}

async function formEtcd(
  { run, spec }: Change,
  plan: Plan,
  identity: ClusterIdentity,
  nodes: Provisioning,
): Promise<BootstrapOutcome> {
  const controlPlanes = controlPlanesOf(spec);
  // Into a running cluster they come one at a time, each on record before it can hold data.
  const joining = plan.etcdRunning ? controlPlanes.filter((node) => nodes.installs(node)) : [];
  const joined = controlPlanes.filter((node) => !joining.includes(node));
  run.phase('nodes', 'the control planes to converge');
  await nodes.all(joined);
  const bootstrap = await bootstrapOnce(run, spec, identity);
  for (const node of joining) {
    run.phase('joining', `${node.name} to converge`);
    await awaitEtcd(run, spec, joined);
    await nodes.all([node]);
    joined.push(node);
  }
  return bootstrap;
}

async function installAndCheck(
  change: Change,
  plan: Plan,
  identity: ClusterIdentity,
  nodes: Provisioning,
): Promise<Pick<FirstBootResult, 'bootstrap' | 'kubeconfig'> & { warnings: string[]; undeclared: Member[] }> {
  const { run, audit, spec } = change;
  const workers = spec.nodes.filter(({ role }) => role === 'worker');
  // Nothing in here waits for a worker, which may have no API until etcd runs.
  const formed = await nodes.alongside(workers, async () => {
    const bootstrap = await formEtcd(change, plan, identity, nodes);
    audit.note('bootstrap', bootstrap);
    run.phase('etcd');
    const [, kubeconfig] = await together(
      awaitEtcd(run, spec, controlPlanesOf(spec)),
      storeKubeconfig(run, spec, identity),
    );
    const warnings = await awaitKubernetes(run, spec, identity);
    if (spec.cni.manifestKey !== undefined) warnings.push(...(await applyCni(run, spec)));
    run.phase('workers', 'every worker to converge');
    return { bootstrap, kubeconfig, warnings };
  });
  await setLabels(change, plan);
  const undeclared = await awaitCni(run, spec);
  await checkHealth(run, spec, undeclared);
  return { ...formed, undeclared };
}

/** Installs the machines in maintenance mode, forms etcd unless it ever was, passes the gates and records the spec. */
export async function bootCluster(
  change: Change,
  plan: Plan,
  identity: ClusterIdentity,
  nodes: Provisioning,
): Promise<FirstBootResult> {
  const { run, spec } = change;
  const { warnings, undeclared, ...formed } = await installAndCheck(change, plan, identity, nodes).catch(
    async (error: unknown) => {
      // A machine that was installed is a member, also if the file drops it before a run has succeeded.
      if (!isCancellation(error) && nodes.results().some(({ action }) => action === 'applied'))
        await recordApplied(change, identity, { members: nodes.members(), reached: false }).catch(problemsOf);
      throw error;
    },
  );
  for (const { name } of spec.nodes) run.node(name, 'healthy');
  await recordApplied(change, identity, { members: plan.nodes, undeclared, reached: true });

  warnings.push(...undeclared.map((node) => undeclaredWarning(node, membersOf(spec))));
  return {
    cluster: spec.cluster,
    nodes: nodes.results(),
    ...formed,
    healthy: true,
    ...(warnings.length > 0 && { warnings }),
  };
}
