// The CNI, against what the configs give it.
import { listOf } from '../../problems.js';
import { cnisOf } from '../cnis.js';
import { cniNamedIn, type ManifestFacts } from '../manifest.js';
import { controlPlanesOf, rule, type RuleCluster, when } from './rule.js';

/** Talos applies the inline manifests of a control plane, and firstboot its own. */
export function manifestsOf({ cniManifest, reference }: RuleCluster): ManifestFacts[] {
  return [...(cniManifest ? [cniManifest] : []), ...(reference?.settings.inlineManifests ?? [])];
}

const kubePrismOff = rule('kubeprism-off', 'confirm', ({ role, settings: { kubePrism, apiPort } }, cluster) => {
  const served = [kubePrism.value, role === 'controlplane' ? Number(apiPort[0]?.value ?? 6443) : undefined];
  // Of the inline manifests only a CNI is sure to run on every node.
  const port = manifestsOf(cluster)
    .filter((it) => it === cluster.cniManifest || it.isPrimaryCni || it.localApiPort === 7445)
    .find(({ localApiPort }) => localApiPort !== undefined && !served.includes(localApiPort))?.localApiPort;
  const state = kubePrism.value === undefined ? 'KubePrism off' : `KubePrism on port ${kubePrism.value}`;
  return when(port, {
    what: `has ${state}, but a manifest dials the Kubernetes API at localhost:${port}`,
    remedy: 'Have KubePrism listen on the port that the manifest dials, or give the manifest the endpoint',
    field: kubePrism.field,
  });
});

const noKubeProxy = rule('no-kube-proxy', 'warn', (node, cluster) => {
  const { kubeProxy, flannel } = node.settings;
  if (node !== cluster.reference || kubeProxy.value) return [];
  const cni = cluster.cniManifest ?? manifestsOf(cluster).find(({ isPrimaryCni }) => isPrimaryCni);
  const { field } = kubeProxy;
  if (cni ? cni.replacesKubeProxy === false : flannel.value) {
    const what = `turns kube-proxy off, and ${cni ? 'the CNI' : 'Flannel'} does not take its place, so no Service answers`;
    return [{ what, remedy: 'Leave kube-proxy on, or use a CNI that is set to replace it', field }];
  }
  return when(cni?.isPrimaryCni && !cni.namesApiServer, {
    what: 'turns kube-proxy off, but the CNI looks for the Kubernetes API at its Service, which nothing serves yet',
    remedy: 'Give the CNI localhost and port 7445 as the API, in Cilium with k8sServiceHost and k8sServicePort',
    field,
  });
});

const noCni = rule('no-cni', 'warn', (node, cluster) => {
  const { flannel, inlineManifests, manifestUrls } = node.settings;
  // Beside another tool's configs that is how a CNI is handed to Flux or Argo, and `import` has said so.
  const isUndeclared = cluster.declaredCni === 'default' && node.declared?.rendered;
  const hasNone = !flannel.value && manifestUrls.length === 0 && !inlineManifests.some(({ runsPods }) => runsPods);
  return when(node === cluster.reference && isUndeclared && hasNone, {
    what: 'turns Flannel off, and nothing else installs a CNI, so no node becomes Ready',
    remedy: 'Give cni a manifest or a chart, or write "cni: none" if another tool installs it',
    field: flannel.field,
  });
});

const twoCnis = rule('two-cnis', 'confirm', (node, cluster) => {
  if (node.role !== 'controlplane') return [];
  const { manifestUrls, flannel } = node.settings;
  const fromUrl = manifestUrls.find(({ field }) => field === 'cluster.network.cni.urls');
  if (fromUrl && cluster.cniManifest)
    return [{ what: 'has Talos install a CNI from a URL, beside the one in cni', remedy: 'Keep one', ...fromUrl }];
  const own = cnisOf(node.settings);
  const ofOthers = controlPlanesOf(cluster)
    .filter((it) => it !== node)
    .map(({ liveCnis, settings }) => liveCnis ?? cnisOf(settings));
  const named = [cluster.cniManifest?.cni, cniNamedIn(cluster.cniDaemonSet ?? '')].filter((it) => it !== undefined);
  const all = [...new Set([...own, ...named, ...ofOthers.flat()])];
  if (!flannel.value) {
    const what = `has Talos install ${listOf(own)}, in a cluster that would then have ${listOf(all)}`;
    return when(own.length > 0 && all.length > 1, { what, remedy: 'Keep one CNI' });
  }
  // A control plane with Flannel off has its CNI from elsewhere.
  const other =
    all.length > 1 ||
    cluster.declaredCni === 'manifest' ||
    cluster.declaredCni === 'none' ||
    ofOthers.some((it) => !it.includes('Flannel'));
  return when(other, {
    what: 'still has Talos install Flannel, beside another CNI',
    remedy: flannel.field.startsWith('cluster.') ? 'Set cluster.network.cni.name to none' : 'Delete that document',
    field: flannel.field,
  });
});

const loadsModules = rule('cni-loads-modules', 'warn', (node, cluster) =>
  when(node === cluster.reference && manifestsOf(cluster).some(({ loadsModules: it }) => it), {
    what: 'comes with a CNI that asks for the capability SYS_MODULE. Talos gives it to no pod, so the CNI does not start',
    remedy: "Leave it out of the CNI's capabilities, in Cilium under securityContext.capabilities",
  }),
);

const hostDnsBypassed = rule('cni-bypasses-host-dns', 'warn', ({ settings: { forwardsDnsToHost } }, cluster) =>
  when(forwardsDnsToHost?.value && manifestsOf(cluster).some(({ bypassesHost }) => bypassesHost), {
    what: "has CoreDNS forward to the host, which Cilium's bpf.masquerade can keep it from reaching, so that pods resolve no outside name",
    remedy: "Set forwardKubeDNSToHost to false, or Cilium's bpf.hostLegacyRouting to true",
    field: forwardsDnsToHost?.field,
  }),
);

export const CNI_RULES = [kubePrismOff, noKubeProxy, noCni, twoCnis, loadsModules, hostDnsBypassed];
