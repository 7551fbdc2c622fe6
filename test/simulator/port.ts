import { expect } from '@jest/globals';
import { parseKubeconfig } from '../../src/adapters/credentials/kubeconfig.js';
import { connectKubernetes, type KubernetesApi } from '../../src/adapters/kubernetes/api.js';
import type { Answer, AuthenticatedTarget } from '../../src/adapters/talos/port.js';
import { createTalos } from '../../src/adapters/talos/talos.js';
import { targetAt } from '../adapters/talos/support.js';
import type { Lab } from './lab.js';

export const talos = createTalos();

export const to = (lab: Lab, n: number): AuthenticatedTarget => targetAt(lab.at(n), lab.configs.talosconfig);

export function valueOf<T>(answer: Answer<T> | { ok: false; reason: string }): T {
  if (!answer.ok) throw new Error(answer.reason);
  return answer.value;
}

/** The first call of this method, which is talosctl's, and the last, which is firstboot's, had the same bytes. */
export function expectSameRequest({ sim }: Lab, method: string): void {
  const requests = sim.journal.calls.filter((call) => call.method === method).map(({ request }) => request);
  expect(requests.length).toBeGreaterThan(1);
  expect(requests.at(-1)).toBe(requests[0]);
}

export async function withKubernetes(lab: Lab, use: (api: KubernetesApi) => Promise<void>): Promise<void> {
  const kubeconfig = parseKubeconfig(valueOf(await talos.kubeconfig(to(lab, 1))));
  if (typeof kubeconfig === 'string') throw new Error(kubeconfig);
  const api = connectKubernetes(kubeconfig, { timeoutMs: 60_000 });
  await use(api).finally(() => api.close());
}
