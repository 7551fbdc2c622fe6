import type { Kubernetes } from './state.js';

/** Each controller manager that runs the publisher gives every namespace its own issuing CA, and undoes any edit. */
export function publishRootCa(state: Kubernetes): void {
  const managers = [...state.nodes.values()].flatMap(
    ({ machine }) => machine?.kubelet.pods.get('kube-controller-manager') ?? [],
  );
  const publisher = managers.find(
    (pod) => pod.state === 'Running' && !pod.own.includes('-root-ca-certificate-publisher'),
  );
  if (!publisher) return;
  const data = { 'ca.crt': publisher.config.kubernetesCa.crt };
  for (const { name } of state.objects.all('Namespace'))
    state.put({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'kube-root-ca.crt' }, data }, name);
}
