export interface Pod {
  name: string;
  node: string | undefined;
  /** Its label k8s-app, and the name of its controller. */
  app: string | undefined;
  owner: string | undefined;
  /** Why it is not ready, completing "the pod ...". Undefined for one that is. */
  trouble: string | undefined;
}

/** One sentence for each kind of trouble among these pods, since a thousand often have the same. */
export function podTroubles(pods: readonly Pod[]): string[] {
  const troubles = [...new Set(pods.flatMap(({ trouble }) => trouble ?? []))];
  return troubles.slice(0, 3).map((trouble) => {
    const [first, ...more] = pods.filter((pod) => pod.trouble === trouble);
    const others = more.length > 0 ? `, like ${more.length} more,` : '';
    return `The pod ${first?.name}${first?.node ? ` on ${first.node}` : ''}${others} ${trouble}.`;
  });
}

const COMPONENTS = ['kube-apiserver', 'kube-controller-manager', 'kube-scheduler'];

/** Those of these Nodes on which a component of the control plane is not ready. */
export function lackingComponents(nodeNames: readonly string[], pods: readonly Pod[]): string[] {
  const runs = (name: string, app: string): boolean =>
    pods.some((pod) => pod.node === name && pod.app === app && !pod.trouble);
  return nodeNames.filter((name) => !COMPONENTS.every((app) => runs(name, app)));
}
