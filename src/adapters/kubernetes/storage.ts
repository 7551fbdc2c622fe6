// Ceph, Longhorn and CloudNativePG, each found by its kind and read by its own status.
import { z } from 'zod';
import { databaseId, type LonghornVolume, type Objection, type Storage } from '../../domain/gates/health.js';
import { groupsOf } from '../../domain/group.js';
import type { KubernetesApi } from './api.js';
import { isReady } from './pods.js';
import { readList } from './reads.js';

const labels = z.record(z.string(), z.string()).default({});
const metadata = z.object({ namespace: z.string(), name: z.string(), labels, annotations: labels });
/** A state, a phase or the name of a check. Anything else in its place is not repeated. */
const word = z
  .string()
  .regex(/^[\w ,.-]{0,100}$/)
  .catch('unknown');

const cephSchema = z.object({
  metadata,
  status: z
    .object({
      ceph: z.object({ health: word, lastChecked: z.string(), details: z.record(z.string(), z.unknown()) }).partial(),
    })
    .partial()
    .optional(),
});

const volumeSchema = z.object({
  metadata,
  status: z
    .object({
      state: word,
      robustness: word,
      kubernetesStatus: z.object({ namespace: word, pvcName: z.string() }).partial().optional(),
    })
    .prefault({ state: 'creating', robustness: 'unknown' }),
});

const replicaSchema = z.object({
  spec: z.object({ volumeName: z.string(), nodeID: z.string(), healthyAt: z.string(), failedAt: z.string() }).partial(),
});

const databaseSchema = z.object({
  metadata,
  spec: z.object({ instances: z.number().default(1) }),
  status: z
    .object({ phase: word, readyInstances: z.number(), currentPrimary: z.string(), targetPrimary: z.string() })
    .partial()
    .prefault({}),
});

const podSchema = z
  .object({
    metadata,
    spec: z.object({ nodeName: z.string().optional(), nodeSelector: labels }),
    status: z.unknown().optional(),
  })
  .transform(({ metadata: { namespace, labels: own }, spec, status }) => ({
    namespace,
    cluster: own['cnpg.io/cluster'],
    daemon: { node: spec.nodeName ?? spec.nodeSelector['kubernetes.io/hostname'], ready: isReady(status) },
  }));

class Unread extends Error {}

/** A kind that the server does not have has no objects. */
async function list<T>(api: KubernetesApi, path: string, item: z.ZodType<T>): Promise<T[]> {
  const answer = await readList(api, path, item);
  if (answer.ok || answer.status === 404) return answer.ok ? answer.value : [];
  throw new Unread(`${path.split('?')[0]} cannot be read: ${answer.reason}`);
}

const podsWith = (selector: string): string => `/api/v1/pods?labelSelector=${encodeURIComponent(selector)}`;

async function readCeph(api: KubernetesApi): Promise<Pick<Storage, 'ceph'>> {
  const clusters = await list(api, '/apis/ceph.rook.io/v1/cephclusters', cephSchema);
  if (clusters.length === 0) return { ceph: [] };
  const [budgets, ...pods] = await Promise.all([
    list(api, '/apis/policy/v1/poddisruptionbudgets', z.object({ metadata })),
    list(api, podsWith('app=rook-ceph-osd'), podSchema),
    list(api, podsWith('app=rook-ceph-mon'), podSchema),
  ]);
  const ceph = clusters.map(({ metadata: { namespace, name }, status }) => ({
    id: `the Ceph cluster ${namespace}/${name}`,
    health: status?.ceph?.health,
    checks: Object.keys(status?.ceph?.details ?? {}).map((it) => word.parse(it)),
    lastChecked: status?.ceph?.lastChecked,
    daemons: pods.flat().flatMap((it) => (it.namespace === namespace ? it.daemon : [])),
    holding: budgets.flatMap(({ metadata: it }) =>
      it.namespace === namespace && it.name.startsWith('rook-ceph-osd-') ? it.name : [],
    ),
  }));
  return { ceph };
}

const LONGHORN = '/apis/longhorn.io/v1beta2';

async function readLonghorn(api: KubernetesApi): Promise<Pick<Storage, 'longhorn' | 'keepsLastReplica'>> {
  const volumes = await list(api, `${LONGHORN}/volumes`, volumeSchema);
  if (volumes.length === 0) return { longhorn: [], keepsLastReplica: false };
  const [replicas, settings] = await Promise.all([
    list(api, `${LONGHORN}/replicas`, replicaSchema),
    list(api, `${LONGHORN}/settings`, z.object({ metadata, value: z.string().optional() })),
  ]);
  const byVolume = new Map(
    groupsOf(replicas, ({ spec }) => spec.volumeName ?? '').map((it) => [it[0].spec.volumeName, it]),
  );
  const policy = settings.find((it) => it.metadata.name === 'node-drain-policy')?.value;
  const longhorn = volumes.map(
    ({ metadata: { name }, status: { state, robustness, kubernetesStatus: claim } }): LonghornVolume => ({
      id: `the Longhorn volume ${name}${claim?.pvcName ? ` (${claim.namespace}/${claim.pvcName})` : ''}`,
      state,
      robustness,
      replicas: (byVolume.get(name) ?? []).map(({ spec: { nodeID = '', healthyAt, failedAt } }) => ({
        node: nodeID,
        state: failedAt ? 'failed' : healthyAt ? 'good' : 'new',
      })),
    }),
  );
  return { longhorn, keepsLastReplica: !policy || policy === 'block-if-contains-last-replica' };
}

async function readDatabases(api: KubernetesApi): Promise<Pick<Storage, 'cnpg'>> {
  const clusters = await list(api, '/apis/postgresql.cnpg.io/v1/clusters', databaseSchema);
  const pods = clusters.length > 0 ? await list(api, podsWith('cnpg.io/podRole=instance'), podSchema) : [];
  const cnpg = clusters
    .filter(({ metadata: { annotations } }) => annotations['cnpg.io/hibernation'] !== 'on')
    .map(({ metadata: { namespace, name }, spec, status }) => ({
      id: databaseId(namespace, name),
      phase: status.phase ?? 'unknown',
      wanted: spec.instances,
      ready: status.readyInstances ?? 0,
      switching: status.currentPrimary !== status.targetPrimary,
      daemons: pods.flatMap((it) => (it.namespace === namespace && it.cluster === name ? it.daemon : [])),
    }));
  return { cnpg };
}

/** `unread` has each operator whose objects could not be read, which is not the same as having none. */
export async function readStorage(api: KubernetesApi): Promise<Storage & { unread: Objection[] }> {
  const storage = { ceph: [], longhorn: [], keepsLastReplica: false, cnpg: [], unread: [] as Objection[] };
  const readers = [
    ['ceph', readCeph],
    ['longhorn', readLonghorn],
    ['cnpg', readDatabases],
  ] as const;
  await Promise.all(
    readers.map(async ([gate, reader]) => {
      try {
        Object.assign(storage, await reader(api));
      } catch (error) {
        if (!(error instanceof Unread)) throw error;
        storage.unread.push({ gate, reason: error.message, unknown: true });
      }
    }),
  );
  return storage;
}
