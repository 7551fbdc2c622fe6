import type { Fields } from '../data.js';
import type { Kubernetes } from './state.js';

/** `local` is a bound claim whose volume only this node can mount, and `network` one that any node can. */
export type VolumeKind = 'emptyDir' | 'hostPath' | 'local' | 'network';

/** A pod's `spec.volumes`, having made the claims and volumes that they name. */
export function addVolumes(
  state: Kubernetes,
  pod: { namespace: string; name: string; node: string },
  kinds: VolumeKind[],
): Fields[] {
  return kinds.map((kind, index) => {
    const name = `${pod.name}-${index}`;
    if (kind === 'emptyDir') return { name, emptyDir: {} };
    if (kind === 'hostPath') return { name, hostPath: { path: `/var/mnt/${name}` } };
    const volumeName = `pv-${name}`;
    const onNode = { matchExpressions: [{ key: 'kubernetes.io/hostname', operator: 'In', values: [pod.node] }] };
    const source =
      kind === 'local'
        ? { local: { path: `/var/mnt/${name}` }, nodeAffinity: { required: { nodeSelectorTerms: [onNode] } } }
        : { nfs: { server: '192.0.2.1', path: `/${name}` } };
    const spec = { ...source, capacity: { storage: '10Gi' }, claimRef: { namespace: pod.namespace, name } };
    state.put({ apiVersion: 'v1', kind: 'PersistentVolume', metadata: { name: volumeName }, spec }, '');
    state.put(
      { apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata: { name }, spec: { volumeName } },
      pod.namespace,
    );
    return { name, persistentVolumeClaim: { claimName: name } };
  });
}
