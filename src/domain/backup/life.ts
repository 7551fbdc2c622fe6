// A cluster that is built again under the same secrets begins another life, which has none of the data of the last.
import type { LedgerRecord } from '../bootstrap/record.js';
import { toMs } from '../duration.js';
import type { BackupSummary, Standing } from './manifest.js';

/** Two workers' clocks may differ by this much. */
const CLOCK_SLACK_MS = toMs('5m');

/** The life that the ledger has. Between a retirement and the next bootstrap, that is the one that was retired. */
export interface Life {
  generation: number | undefined;
  /** Missing until Kubernetes has answered. */
  kubeSystemUid: string | undefined;
  /** The backup that it was restored from. */
  restoredFrom: string | undefined;
  /** What was taken before this time is of another life, unless its UID says otherwise. */
  since: number;
  earlierUids: string[];
}

export function lifeOf(record: LedgerRecord | undefined): Life {
  const { state, retirements = [] } = record ?? {};
  const retired = state === 'retired';
  const earlier = retired ? retirements.slice(0, -1) : retirements;
  const restore = record?.restore?.stage === 'abandoned' ? undefined : record?.restore;
  const began = restore?.at ?? earlier.at(-1)?.at;
  return {
    generation: record?.generation,
    kubeSystemUid: (retired ? retirements.at(-1)?.earlier : record)?.kubeSystemUid,
    restoredFrom: restore?.snapshot,
    since: began === undefined ? -Infinity : Date.parse(began),
    earlierUids: earlier.flatMap((it) => it.earlier?.kubeSystemUid ?? []),
  };
}

type Taken = Pick<BackupSummary, 'id' | 'takenAt' | 'kubeSystemUid'>;

function isOf(life: Life, { id, takenAt, kubeSystemUid }: Taken): boolean {
  if (kubeSystemUid !== undefined && life.kubeSystemUid !== undefined) return kubeSystemUid === life.kubeSystemUid;
  if (id === life.restoredFrom) return true;
  return !life.earlierUids.some((it) => it === kubeSystemUid) && Date.parse(takenAt) > life.since;
}

function isInFuture({ takenAt }: Pick<Taken, 'takenAt'>, now: number): boolean {
  return Date.parse(takenAt) > now + CLOCK_SLACK_MS;
}

export function standingOf(backup: Taken, life: Life, now: number): Standing {
  return { ...(!isOf(life, backup) && { otherLife: true }), ...(isInFuture(backup, now) && { future: true }) };
}
