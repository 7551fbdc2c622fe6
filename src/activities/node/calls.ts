import type { KubernetesApi } from '../../adapters/kubernetes/api.js';
import type { AuthenticatedTarget, TalosCredentials, Target } from '../../adapters/talos/port.js';
import { toMs } from '../../domain/duration.js';
import type { Role } from '../../domain/spec/fields.js';
import type { ClusterAccess } from '../../domain/spec/views.js';
import { type KubeconfigAccess, readKubeconfig } from '../store/secrets.js';
import type { Step } from '../runtime/step.js';

export function insecureTarget(step: Step, access: ClusterAccess, address: string): Target {
  return { address, timeoutMs: toMs(access.timeouts.call), signal: step.signal, lane: access.cluster };
}

export function target(
  step: Step,
  access: ClusterAccess,
  address: string,
  credentials: TalosCredentials,
): AuthenticatedTarget {
  return { ...insecureTarget(step, access, address), credentials };
}

/** For calls that the whole cluster waits on, which must not queue behind a call to each of its workers. */
export function controlTarget(
  step: Step,
  access: ClusterAccess,
  address: string,
  credentials: TalosCredentials,
): AuthenticatedTarget {
  return { ...target(step, access, address, credentials), lane: `${access.cluster}/control` };
}

export function nodeTarget(
  step: Step,
  access: ClusterAccess,
  role: Role,
  address: string,
  credentials: TalosCredentials,
): AuthenticatedTarget {
  return (role === 'controlplane' ? controlTarget : target)(step, access, address, credentials);
}

/** Connects to Kubernetes with the stored kubeconfig for the length of `use`. */
export async function withKubernetes<T>(
  step: Step,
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
