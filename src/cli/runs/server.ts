import type { Client } from '@temporalio/client';
import type { Finding } from '../schedule-checks.js';

/**
 * The worker that a command needs of the embedded server. `shared` is for `serve`: it runs the schedules, and resumes
 * every run that erases nothing. `read-only` resumes nothing. With `none`, the command calls `needWorker` itself.
 */
export type WorkerNeed = 'shared' | 'read-only' | 'none';

export interface Server {
  client: Client;
  /** Where to start workflows. */
  taskQueue: string;
  /** The task queue of schedules, and of runs that other programs start. */
  sharedQueue: string;
  embedded: boolean;
  address: string;
  /** Known only for the embedded server. */
  uiUrl: string | undefined;
  /** How long to wait for a run that no worker answers for. */
  patienceMs: number;
  /** Whether a worker serves the run with the id `known`, or else the shared queue. Undefined where the server does not say. */
  hasWorker(known?: string): Promise<boolean | undefined>;
  /** Why a schedule on the shared queue would not run, or might not. */
  checkSharedQueue(): Promise<Finding | undefined>;
  /**
   * Starts an embedded worker, or says so if an outside server has none. The worker is for the runs that this command
   * starts, or else resumes the one with the id `known`. A run that erases is resumed only with `mayErase`, which is for
   * the command that asked for it. Without that, this command fails as ClusterBusy once the run is interrupted.
   */
  needWorker: (known?: string, options?: { mayErase?: boolean }) => Promise<void>;
}

export interface TemporalRequest {
  worker: WorkerNeed;
  /** A folder to remove when the embedded server stops, even if this process is killed. */
  scratch?: string;
  /** Work that goes on while the server starts or is connected to. It is awaited before that is used, and its failure comes first. */
  after?: Promise<unknown>;
}
