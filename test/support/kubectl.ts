import { parseKubeconfig } from '../../src/adapters/credentials/kubeconfig.js';
import { connectKubernetes } from '../../src/adapters/kubernetes/api.js';
import { readNodes } from '../../src/adapters/kubernetes/reads.js';

/** The names of the nodes that the holder of a kubeconfig can list. */
export async function nodesListedBy(text: string): Promise<string[]> {
  const kubeconfig = parseKubeconfig(text);
  if (typeof kubeconfig === 'string') throw new Error(`The kubeconfig ${kubeconfig}.`);
  const api = connectKubernetes(kubeconfig, { timeoutMs: 60_000 });
  const nodes = await readNodes(api).finally(() => api.close());
  if (!nodes.ok) throw new Error(nodes.reason);
  return nodes.value.map(({ name }) => name).toSorted();
}
