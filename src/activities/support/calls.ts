import type { KubernetesApi } from '../../adapters/kubernetes/api.js';
import type { AuthenticatedTarget, TalosCredentials, Target } from '../../adapters/talos/port.js';
import { toMs } from '../../domain/duration.js';
import type { Role } from '../../domain/spec/fields.js';
import type { Site } from '../../domain/spec/views.js';
import { type KubeconfigSite, readKubeconfig } from './secrets.js';
import type { Step } from './step.js';

export function insecureTarget(step: Step, site: Site, address: string): Target {
  return { address, timeoutMs: toMs(site.timeouts.call), signal: step.signal, lane: site.cluster };
}

export function target(step: Step, site: Site, address: string, credentials: TalosCredentials): AuthenticatedTarget {
  return { ...insecureTarget(step, site, address), credentials };
}

/** For calls that the whole cluster waits on, which must not queue behind a call to each of its workers. */
export function controlTarget(
  step: Step,
  site: Site,
  address: string,
  credentials: TalosCredentials,
): AuthenticatedTarget {
  return { ...target(step, site, address, credentials), lane: `${site.cluster}/control` };
}

export function nodeTarget(
  step: Step,
  site: Site,
  role: Role,
  address: string,
  credentials: TalosCredentials,
): AuthenticatedTarget {
  return (role === 'controlplane' ? controlTarget : target)(step, site, address, credentials);
}

/** Connects to Kubernetes with the stored kubeconfig for the length of `use`. */
export async function withKubernetes<T>(
  step: Step,
  site: KubeconfigSite,
  use: (api: KubernetesApi) => Promise<T>,
): Promise<T> {
  const api = step.kubernetes(await readKubeconfig(step, site), {
    timeoutMs: toMs(site.timeouts.call),
    signal: step.signal,
  });
  try {
    return await use(api);
  } finally {
    await api.close();
  }
}
