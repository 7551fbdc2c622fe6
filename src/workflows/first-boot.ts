import { type ClusterIdentity, driftProblem, type Plan } from '../domain/plan.js';
import { undeclaredWarning } from '../domain/readiness.js';
import type { FirstBootResult } from '../domain/results.js';
import { parseSpec } from '../domain/spec/parse.js';
import type { Spec, SpecInput } from '../domain/spec/schema.js';
import { controlPlanesOf, membersOf } from '../domain/spec/views.js';
import { failureOf, together } from './run/failures.js';
import { underLock } from './run/lock.js';
import { Provisioning } from './first-boot/provisioning.js';
import { type Run, withRun } from './run/run.js';
import {
  applyCni,
  awaitCni,
  awaitEtcd,
  awaitKubernetes,
  bootstrapOnce,
  checkHealth,
  preflight,
  storeKubeconfig,
} from './first-boot/steps.js';

/** Takes the spec's machines from maintenance mode to a healthy cluster. It also adds nodes, and adopts a running cluster. */
export function firstBoot(input: SpecInput): Promise<FirstBootResult> {
  return withRun(async (run) => {
    const spec = parseSpec(input);
    return underLock(run, spec, input, async (audit) => {
      const plan = await preflight(run, spec);
      const identity = approve(plan);
      audit.begin(plan);

      const nodes = new Provisioning(run, audit, spec, plan);
      const workers = spec.nodes.filter(({ role }) => role === 'worker');
      // Nothing in here waits for a worker, which may have no API until etcd runs.
      const { bootstrap, kubeconfig, warnings } = await nodes.alongside(workers, async () => {
        const bootstrap = await formEtcd(run, spec, plan, identity, nodes);
        audit.note('bootstrap', bootstrap);
        run.phase('etcd');
        const [, kubeconfig] = await together(
          awaitEtcd(run, spec, controlPlanesOf(spec)),
          storeKubeconfig(run, spec, identity),
        );
        const warnings = await awaitKubernetes(run, spec, identity);
        if (spec.cni.manifestKey !== undefined) await applyCni(run, spec);
        run.phase('workers', 'every worker to converge');
        return { bootstrap, kubeconfig, warnings };
      });

      const undeclared = await awaitCni(run, spec);
      await checkHealth(run, spec, undeclared);
      for (const { name } of spec.nodes) run.node(name, 'healthy');

      warnings.push(...undeclared.map((node) => undeclaredWarning(node, membersOf(spec))));
      return {
        cluster: spec.cluster,
        nodes: nodes.results(),
        bootstrap,
        kubeconfig,
        healthy: true,
        ...(warnings.length > 0 && { warnings }),
      };
    });
  });
}

/** A first boot changes no configured node, so one that differs from its pin is a problem here. */
function approve({ problems, nodes, identity }: Plan): ClusterIdentity {
  const all = [
    ...problems,
    ...nodes.filter(({ action }) => action === 'update').map((node) => driftProblem(node, node.liveDigest)),
  ];
  if (all.length === 0 && identity) return identity;
  throw failureOf(
    all.map((problem) => ({ ...problem, message: `${problem.message} Nothing was applied to any node.` })),
  );
}

async function formEtcd(
  run: Run,
  spec: Spec,
  plan: Plan,
  identity: ClusterIdentity,
  nodes: Provisioning,
): Promise<FirstBootResult['bootstrap']> {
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
