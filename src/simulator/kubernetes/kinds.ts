import { list, text } from '../data.js';
import type { Kubernetes } from './state.js';

export interface Kind {
  apiVersion: string;
  kind: string;
  plural: string;
  namespaced: boolean;
}

// A leading `/` marks a kind that belongs to no namespace.
const BUILT_IN: Record<string, string> = {
  v1:
    '/Namespace /Node /PersistentVolume ConfigMap Endpoints LimitRange PersistentVolumeClaim Pod ' +
    'ResourceQuota Secret Service ServiceAccount',
  'apps/v1': 'DaemonSet Deployment ReplicaSet StatefulSet',
  'batch/v1': 'CronJob Job',
  'policy/v1': 'PodDisruptionBudget',
  'autoscaling/v2': 'HorizontalPodAutoscaler',
  'coordination.k8s.io/v1': 'Lease',
  'discovery.k8s.io/v1': 'EndpointSlice',
  'node.k8s.io/v1': '/RuntimeClass',
  'scheduling.k8s.io/v1': '/PriorityClass',
  'storage.k8s.io/v1': '/CSIDriver /CSINode /StorageClass /VolumeAttachment',
  'networking.k8s.io/v1': '/IngressClass Ingress NetworkPolicy',
  'rbac.authorization.k8s.io/v1': '/ClusterRole /ClusterRoleBinding Role RoleBinding',
  'apiextensions.k8s.io/v1': '/CustomResourceDefinition',
  'apiregistration.k8s.io/v1': '/APIService',
  'admissionregistration.k8s.io/v1':
    '/MutatingWebhookConfiguration /ValidatingWebhookConfiguration ' +
    '/ValidatingAdmissionPolicy /ValidatingAdmissionPolicyBinding',
};

const builtIn = Object.entries(BUILT_IN).flatMap(([apiVersion, names]) =>
  names.split(' ').map((name): Kind => {
    const kind = name.replace('/', '');
    const plural = kind.toLowerCase().replace(/ss$/, 'sse').replace(/y$/, 'ie').replace(/s?$/, 's');
    return { apiVersion, kind, plural, namespaced: kind === name };
  }),
);

/** What the API serves now: a custom kind only once its definition is established. */
export function kindsOf(state: Kubernetes): Kind[] {
  const custom = state.objects.all('CustomResourceDefinition').filter((definition) => state.established(definition));
  return [
    ...builtIn,
    ...custom.flatMap(({ body }) =>
      list(body, 'spec.versions').map((version) => ({
        apiVersion: `${text(body, 'spec.group')}/${text(version, 'name')}`,
        kind: text(body, 'spec.names.kind'),
        plural: text(body, 'spec.names.plural'),
        namespaced: text(body, 'spec.scope') !== 'Cluster',
      })),
    ),
  ];
}
