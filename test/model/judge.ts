// Safety: no cluster forms while a disk holds another, or after another without a retirement between their claims.
// A recovery from a snapshot needs no retirement, and is held to the first rule all the same.
import type { Cluster } from './machines.js';

export interface Claim {
  /** Its place among all claims, retirements and losses. A cluster that was there before firstboot has 0. */
  order: number;
  /** The clusters that had data on a disk when it was written. */
  onDisk: Cluster[];
}

export interface Call extends Claim {
  /**
   * Its process was frozen between claim and call, its deadline check had no cause to stop it, and the call reached a
   * later boot of the target than the one that was looked at.
   */
  unfenced: boolean;
  /** It asks for a recovery, as part of the restore with this token. */
  restore?: string | undefined;
}

/**
 * `nothing left`: the ledger was lost after the earlier claim, and was started again when no stored kubeconfig and no
 * disk showed a cluster. `unfenced`: see Call.
 */
export type Excuse = 'nothing left, disks wiped' | 'nothing left, first call still at work' | 'unfenced';

export class Judge {
  readonly clusters: Cluster[] = [];
  /**
   * `split`: both clusters hold a disk. `rebuild`: the earlier one is gone, but was not retired. `unclaimed`: a call
   * whose claim the ledger did not hold at any moment after the last look at the machines. `erased`: a restore reset a
   * node of a cluster that was formed after it had stopped wiping.
   */
  readonly violations: { kind: 'split' | 'rebuild' | 'unclaimed' | 'erased'; node: string }[] = [];
  readonly excuses = new Set<Excuse>();
  readonly retirements: number[] = [];
  readonly #blindStarts: { lostAt: number; order: number }[] = [];
  #order = 1;
  #lostAt = 1;

  next(): number {
    return (this.#order += 1);
  }

  ledgerLost(): void {
    this.#lostAt = this.next();
  }

  ledgerStartedBlind(): void {
    this.#blindStarts.push({ lostAt: this.#lostAt, order: this.next() });
  }

  formed(cluster: Cluster, node: string, onDisk: Cluster[]): void {
    for (const other of cluster.call.order === 0 ? [] : this.clusters) {
      const [earlier, later] = other.call.order < cluster.call.order ? [other, cluster] : [cluster, other];
      const [from, to] = [earlier.call.order, later.call.order];
      const alive = onDisk.includes(other);
      if (!alive && later.call.restore !== undefined) continue;
      if (!alive && this.retirements.some((order) => from < order && order < to)) continue;
      // No excuse covers a claim that was written while the other cluster could be seen on a disk.
      const unseen = !later.call.onDisk.includes(earlier);
      if (unseen && this.#blindStarts.some(({ lostAt, order }) => from < lostAt && order < to)) {
        this.excuses.add(alive ? 'nothing left, first call still at work' : 'nothing left, disks wiped');
      } else if (cluster.call.unfenced || (unseen && other.call.unfenced)) this.excuses.add('unfenced');
      else this.violations.push({ kind: alive ? 'split' : 'rebuild', node });
    }
    this.clusters.push(cluster);
  }
}
