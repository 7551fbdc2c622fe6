import { sha256 } from '../../src/adapters/digest.js';
import type { SecretStore } from '../../src/adapters/store/secret-store.js';
import { blankRecord } from '../../src/domain/bootstrap/record.js';

export const ago = (minutes: number): string => new Date(Date.now() - minutes * 60_000).toISOString();

export const LOCK = {
  formatVersion: 1,
  state: 'released',
  runId: 'run-1',
  workflowId: 'cluster/any',
  workflow: 'applyCluster',
  startedBy: 'ci',
  takenAt: ago(600),
  renewedAt: ago(590),
  lapseMs: 45_000,
} as const;

export function verified(cluster: string, minutesAgo = 5) {
  return {
    formatVersion: 1 as const,
    cluster,
    state: 'healthy' as const,
    checkedAt: ago(minutesAgo),
    versions: { talos: ['v1.12.6'], kubernetes: ['v1.34.1'] },
    expiries: [
      { credential: 'talos-ca', notAfter: '2099-01-01T00:00:00.000Z' },
      { credential: 'kubeconfig', notAfter: '2098-01-01T00:00:00.000Z' },
    ],
  };
}

/** The keys of a healthy cluster of five. A key that `changes` sets to undefined is left out. */
export async function putCluster(
  store: SecretStore,
  cluster: string,
  changes: Record<string, Record<string, unknown> | undefined> = {},
  { mount = 'secret', prefix = `talos/${cluster}` } = {},
): Promise<void> {
  const idHash = sha256(cluster);
  const members = [1, 2, 3, 4, 5].map((n) => ({ name: `n${n}`, address: `192.0.2.${n}`, role: 'worker' }));
  const { ledger, ...keys } = {
    ledger: blankRecord(cluster),
    talosconfig: { talosconfig: 'unread' },
    kubeconfig: { kubeconfig: 'unread' },
    'nodes/n1': { config: 'unread' },
    'state/applied': { formatVersion: 1, cluster, idHash, generation: 1, members },
    'state/verify': verified(cluster),
    'state/lock': LOCK,
    'state/backup': { formatVersion: 1, newest: { id: 'b1', takenAt: ago(30) } },
    ...changes,
  };
  if (ledger) await store.write({ mount: 'secret', key: `talos/_ledger/${idHash}` }, ledger, 0);
  for (const [key, fields] of Object.entries(keys))
    if (fields) await store.write({ mount, key: `${prefix}/${key}` }, fields, 0);
}
