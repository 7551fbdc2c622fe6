import type { KubernetesAnswer, KubernetesApi } from '../../adapters/kubernetes/api.js';
import { readCoreDns, readPods } from '../../adapters/kubernetes/pods.js';
import { parseTalosYaml } from '../../adapters/talos/yaml.js';
import { coreDnsShortfall, disablesCoreDns } from '../../domain/health/network.js';
import { podTroubles } from '../../domain/health/pods.js';
import type { Core } from '../../domain/spec/views.js';
import type { ActivityContext } from '../runtime/context.js';
import { readPinnedConfig } from '../secrets.js';

/** Talos makes CoreDNS if the config of any control plane has it. */
async function isDisabled(step: ActivityContext, core: Core): Promise<boolean> {
  for (const node of core.controlPlanes) {
    const yaml = parseTalosYaml(await readPinnedConfig(step, core, node));
    if (!yaml.parsed || !disablesCoreDns(yaml.documents)) return false;
  }
  return true;
}

/** A check that gives why CoreDNS does not serve, or undefined where it does or the config disables it. */
export function coreDnsCheck(
  step: ActivityContext,
  core: Core,
): (api: KubernetesApi) => Promise<KubernetesAnswer<string | undefined>> {
  let disabled: boolean | undefined;
  return async (api) => {
    const state = await readCoreDns(api);
    if (!state.ok) return state;
    const shortfall = coreDnsShortfall(state.value);
    return { ok: true, value: shortfall && !(disabled ??= await isDisabled(step, core)) ? shortfall : undefined };
  };
}

/** Sentences on the pods of a DaemonSet, given as `<namespace>/<name>`, that do not run. */
export async function daemonSetTroubles(api: KubernetesApi, daemonSet: string): Promise<string[]> {
  const [namespace = '', name] = daemonSet.split('/');
  const pods = await readPods(api, namespace);
  return pods.ok ? podTroubles(pods.value.filter(({ owner }) => owner === name)) : [];
}

export async function coreDnsTroubles(api: KubernetesApi): Promise<string[]> {
  const pods = await readPods(api, 'kube-system', 'k8s-app=kube-dns');
  return pods.ok ? podTroubles(pods.value) : [];
}
