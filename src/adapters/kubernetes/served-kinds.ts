import { parseVersion } from '../../domain/config/versions.js';

/** Each API version that a server has by default, the 1.x from which it serves these kinds, and the kinds. */
const SERVED: [apiVersion: string, since: number, kinds: string][] = [
  ['v1', 0, 'Binding ComponentStatus ConfigMap Endpoints Event LimitRange Namespace Node PersistentVolume'],
  ['v1', 0, 'PersistentVolumeClaim Pod PodTemplate ReplicationController ResourceQuota Secret Service ServiceAccount'],
  ['admissionregistration.k8s.io/v1', 0, 'MutatingWebhookConfiguration ValidatingWebhookConfiguration'],
  ['admissionregistration.k8s.io/v1', 30, 'ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding'],
  ['admissionregistration.k8s.io/v1', 36, 'MutatingAdmissionPolicy MutatingAdmissionPolicyBinding'],
  ['apiextensions.k8s.io/v1', 0, 'CustomResourceDefinition'],
  ['apiregistration.k8s.io/v1', 0, 'APIService'],
  ['apps/v1', 0, 'ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet'],
  ['authentication.k8s.io/v1', 0, 'TokenReview'],
  ['authentication.k8s.io/v1', 28, 'SelfSubjectReview'],
  ['authorization.k8s.io/v1', 0, 'LocalSubjectAccessReview SelfSubjectAccessReview SelfSubjectRulesReview'],
  ['authorization.k8s.io/v1', 0, 'SubjectAccessReview'],
  ['autoscaling/v1', 0, 'HorizontalPodAutoscaler'],
  ['autoscaling/v2', 0, 'HorizontalPodAutoscaler'],
  ['batch/v1', 0, 'CronJob Job'],
  ['certificates.k8s.io/v1', 0, 'CertificateSigningRequest'],
  ['coordination.k8s.io/v1', 0, 'Lease'],
  ['discovery.k8s.io/v1', 0, 'EndpointSlice'],
  ['events.k8s.io/v1', 0, 'Event'],
  ['flowcontrol.apiserver.k8s.io/v1', 29, 'FlowSchema PriorityLevelConfiguration'],
  ['networking.k8s.io/v1', 0, 'Ingress IngressClass NetworkPolicy'],
  ['networking.k8s.io/v1', 33, 'IPAddress ServiceCIDR'],
  ['node.k8s.io/v1', 0, 'RuntimeClass'],
  ['policy/v1', 0, 'PodDisruptionBudget'],
  ['rbac.authorization.k8s.io/v1', 0, 'ClusterRole ClusterRoleBinding Role RoleBinding'],
  ['resource.k8s.io/v1', 34, 'DeviceClass ResourceClaim ResourceClaimTemplate ResourceSlice'],
  ['scheduling.k8s.io/v1', 0, 'PriorityClass'],
  ['storage.k8s.io/v1', 0, 'CSIDriver CSINode CSIStorageCapacity StorageClass VolumeAttachment'],
  ['storage.k8s.io/v1', 34, 'VolumeAttributesClass'],
];

/** What discovery lists on a new cluster, as `apps/v1` and `apps/v1/Deployment`. Without a version, what all serve. */
export function servedApiVersions(kubernetesVersion: string | undefined): string[] {
  const minor = parseVersion(kubernetesVersion)?.[1] ?? 0;
  const served = SERVED.filter(([, since]) => since <= minor);
  return [...new Set(served.flatMap(([api, , kinds]) => [api, ...kinds.split(' ').map((kind) => `${api}/${kind}`)]))];
}
