// The steps that workflows share, each with its budget and its line in the web UI.
import type { ClusterIdentity } from '../../domain/plan.js';
import { listOf } from '../../domain/problems.js';
import type { BootstrapOutcome, KubeconfigSummary } from '../../domain/results.js';
import type { Spec, SpecNode } from '../../domain/spec/schema.js';
import { coreOf, type Member, memberOf, membersOf, accessOf } from '../../domain/spec/views.js';
import type { Run } from '../run/run.js';

export function bootstrapOnce(run: Run, spec: Spec, identity: ClusterIdentity): Promise<BootstrapOutcome> {
  run.phase('bootstrap');
  return run.step(
    'bootstrapOnce',
    { core: coreOf(spec), identity },
    {
      summary: `Bootstrap etcd on ${spec.bootstrapNode}, unless it ever was`,
      waitingFor: 'the ledger and the evidence of each control plane',
      budget: spec.timeouts.etcd,
    },
  );
}

export function awaitEtcd(run: Run, spec: Spec, controlPlanes: readonly SpecNode[]): Promise<void> {
  return run.step(
    'awaitEtcd',
    { access: accessOf(spec), controlPlanes: controlPlanes.map((node) => memberOf(spec, node)) },
    {
      summary: `Wait for ${listOf(
        controlPlanes.map(({ name }) => name),
        5,
      )} to vote in etcd`,
      waitingFor: 'every control plane to vote in etcd',
      budget: spec.timeouts.etcd,
    },
  );
}

export function storeKubeconfig(run: Run, spec: Spec, identity: ClusterIdentity): Promise<KubeconfigSummary> {
  return run.step(
    'storeKubeconfig',
    { core: coreOf(spec), identity },
    {
      summary: `Keep a valid kubeconfig at ${spec.kubeconfig.key}`,
      waitingFor: 'the kubeconfig to be stored',
      budget: spec.timeouts.reach,
    },
  );
}

/** Returns warnings. */
export function awaitKubernetes(run: Run, spec: Spec, identity: ClusterIdentity): Promise<string[]> {
  run.phase('kubernetes');
  return run.step(
    'awaitKubernetes',
    { core: coreOf(spec), identity },
    {
      summary: `Wait for the Kubernetes API at ${identity.endpoint}`,
      waitingFor: 'the Kubernetes API',
      budget: spec.timeouts.cni,
    },
  );
}

/** Returns warnings. */
export async function applyCni(run: Run, spec: Spec): Promise<string[]> {
  const outcome = await run.step('applyCni', coreOf(spec), {
    summary: 'Apply the pinned CNI manifest',
    waitingFor: 'Kubernetes to take the CNI manifest',
    budget: spec.timeouts.cni,
  });
  return typeof outcome === 'object' ? outcome.warnings : [];
}

/** Returns the Kubernetes nodes that the spec does not declare. */
export function awaitCni(run: Run, spec: Spec): Promise<Member[]> {
  run.phase('cni');
  return run.step(
    'awaitCni',
    { core: coreOf(spec), members: membersOf(spec) },
    {
      summary: `Wait for ${spec.cni.daemonSet ?? 'the CNI'} and for every node to be Ready`,
      waitingFor: 'the CNI, and every node to be Ready',
      budget: spec.timeouts.cni,
    },
  );
}

/** `talosctl health` fails unless its lists hold every Kubernetes node, declared or not. */
export function checkHealth(run: Run, spec: Spec, undeclared: readonly Member[]): Promise<void> {
  run.phase('health');
  return run.step(
    'checkHealth',
    { core: coreOf(spec), members: [...membersOf(spec), ...undeclared] },
    {
      summary: 'Run talosctl health',
      waitingFor: 'talosctl health',
      budget: spec.timeouts.health,
    },
  );
}
