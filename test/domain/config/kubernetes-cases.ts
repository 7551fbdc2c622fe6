import { type Row, set } from './rules-support.js';

const apiServer = (args: object, version = 'v1.34.3'): object =>
  set('cluster.apiServer', { extraArgs: args, image: `registry.k8s.io/kube-apiserver:${version}` });
const kubelet = (fields: object, version = 'v1.34.3'): object =>
  set('machine.kubelet', { ...fields, image: `ghcr.io/siderolabs/kubelet:${version}` });
const gates = (text: string, version?: string): object => apiServer({ 'feature-gates': text }, version);
const USER_NAMESPACES = { featureGates: { UserNamespacesPodSecurityStandards: true } };

// prettier-ignore
export const KUBERNETES_CASES: Row[] = [
  ['a gate in its last version', [gates('UserNamespacesPodSecurityStandards=true'), kubelet({ extraConfig: USER_NAMESPACES })], ''],
  ['that gate a version later', [gates('ImageVolume=true, UserNamespacesPodSecurityStandards=true', 'v1.35.2')], '!feature-gate'],
  ["that gate in a later kubelet's config", [apiServer({}, 'v1.35.2'), kubelet({ extraConfig: USER_NAMESPACES }, 'v1.35.2')], '!feature-gate'],
  ['that gate in an older kubelet, beside a later API server', [apiServer({}, 'v1.35.2'), kubelet({ extraConfig: USER_NAMESPACES })], ''],
  ["a removed gate in a worker's settings for the API server", { others: { w1: { config: [gates('AppArmor=true')] } }, config: [gates('NodeSwap=true')] }, ''],
  ['a removed gate of a kube-proxy that is off', [set('cluster.proxy', { disabled: true, extraArgs: { 'feature-gates': 'AppArmor=true' } })], 'no-kube-proxy'],
  ['a locked gate at its value', [gates('SidecarContainers=true')], ''],
  ['a locked gate at the other', [gates('SidecarContainers=false')], '!feature-gate'],
  ['a gate that is locked to false', [gates('WatchFromStorageWithoutResourceVersion=true')], '!feature-gate'],
  ['a gate with no value', [gates('ImageVolume')], '!feature-gate'],
  ['a removed admission plugin', [apiServer({ 'enable-admission-plugins': 'AlwaysPullImages,PodSecurityPolicy' })], '!removed-argument'],
  ['a kubelet flag that goes in 1.35', [apiServer({}, 'v1.35.2'), kubelet({ extraArgs: { 'pod-infra-container-image': 'pause' } }, 'v1.35.2')], '!removed-argument'],
  ["that flag, where Talos's default kubelet is 1.35", [set('machine.kubelet', { image: '', extraArgs: { 'pod-infra-container-image': 'pause' } })], '!removed-argument'],
];
