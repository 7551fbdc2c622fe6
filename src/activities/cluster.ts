// How an activity reaches a cluster's machines and its Kubernetes.
import type { KubernetesApi } from '../adapters/kubernetes/api.js';
import type { AuthenticatedTarget, TalosCredentials, Target } from '../adapters/talos/port.js';
import type { HeldNode } from '../domain/applied.js';
import { toMs } from '../domain/duration.js';
import type { AnyPlan, ClusterIdentity } from '../domain/plan/plan.js';
import type { Role } from '../domain/spec/fields.js';
import type { Spec } from '../domain/spec/schema.js';
import type { ClusterAccess } from '../domain/spec/views.js';
import type { ActivityContext } from './runtime/context.js';
import { type KubeconfigAccess, readKubeconfig, readTalosconfig } from './secrets.js';

/** One cluster, for the length of one attempt of an activity. */
export interface Cluster extends ActivityContext {
  spec: Spec;
  /** The nodes that are held, and so count as absent. */
  held?: readonly Pick<HeldNode, 'name' | 'address' | 'kubernetesName'>[];
  /** Read from the store at the first call. */
  credentials(): Promise<TalosCredentials>;
}

/** A cluster that a run is changing, with the spec and the plan as the store has them. */
export interface PlannedCluster<P extends AnyPlan = AnyPlan> extends Cluster {
  identity: ClusterIdentity;
  plan: P;
}

export function openCluster(context: ActivityContext, spec: Spec): Cluster {
  let known: TalosCredentials | undefined;
  return { ...context, spec, credentials: async () => (known ??= (await readTalosconfig(context, spec)).credentials) };
}

const SHORT_CALL = '5s';

/** A dead machine takes a call's whole time limit, and a guard's look must still be recent when it ends. */
export function withShortCalls<C extends Cluster>(cluster: C): C {
  const { spec } = cluster;
  if (toMs(spec.timeouts.call) <= toMs(SHORT_CALL)) return cluster;
  return { ...cluster, spec: { ...spec, timeouts: { ...spec.timeouts, call: SHORT_CALL } } };
}

/** Gives further work in the same activity a whole budget of its own. */
export function withNewBudget<C extends ActivityContext>(context: C): C {
  return { ...context, startedAt: context.now() };
}

export async function dial(
  cluster: Cluster,
  address: string,
  role: Role = 'controlplane',
): Promise<AuthenticatedTarget> {
  return nodeTarget(cluster, cluster.spec, role, address, await cluster.credentials());
}

export function askKubernetes<T>(cluster: Cluster, use: (api: KubernetesApi) => Promise<T>): Promise<T> {
  return withKubernetes(cluster, cluster.spec, use);
}

export function insecureTarget(step: ActivityContext, access: ClusterAccess, address: string): Target {
  return { address, timeoutMs: toMs(access.timeouts.call), signal: step.signal, lane: access.cluster };
}

export function target(
  step: ActivityContext,
  access: ClusterAccess,
  address: string,
  credentials: TalosCredentials,
): AuthenticatedTarget {
  return { ...insecureTarget(step, access, address), credentials };
}

/** For calls that the whole cluster waits on, which must not queue behind a call to each of its workers. */
export function controlTarget(
  step: ActivityContext,
  access: ClusterAccess,
  address: string,
  credentials: TalosCredentials,
): AuthenticatedTarget {
  return { ...target(step, access, address, credentials), lane: `${access.cluster}/control` };
}

export function nodeTarget(
  step: ActivityContext,
  access: ClusterAccess,
  role: Role,
  address: string,
  credentials: TalosCredentials,
): AuthenticatedTarget {
  return (role === 'controlplane' ? controlTarget : target)(step, access, address, credentials);
}

/** Connects to Kubernetes with the stored kubeconfig for the length of `use`. */
export async function withKubernetes<T>(
  step: ActivityContext,
  access: KubeconfigAccess,
  use: (api: KubernetesApi) => Promise<T>,
): Promise<T> {
  const api = step.kubernetes(await readKubeconfig(step, access), {
    timeoutMs: toMs(access.timeouts.call),
    signal: step.signal,
  });
  try {
    return await use(api);
  } finally {
    await api.close();
  }
}
