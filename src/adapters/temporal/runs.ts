import { setTimeout as sleep } from 'node:timers/promises';
import { type Client, type WorkflowExecutionDescription, WorkflowNotFoundError } from '@temporalio/client';
import type { ScheduleEdit } from '../../domain/plan/steps.js';
import type { Spec } from '../../domain/spec/schema.js';
import { PROGRESS_SIGNAL, type ProgressUpdate, type Waiting, type Watch } from '../../domain/status.js';
import { schedulesOf } from './schedule-slots.js';
import { deleteSchedules, scheduleChanges, updateSchedules } from './schedules.js';
import { registerSearchAttributes } from './search-attributes.js';

/** What activities ask of Temporal itself. */
export interface Runs {
  /** Tells a run what one of its nodes or steps waits for. It never fails, and does not wait. */
  report(watch: Watch, waiting: Waiting): void;
  /** The identity that started a run. */
  startedBy(workflowId: string, runId: string): Promise<string | undefined>;
  /** The type of the workflow that is running under an id, if one is. */
  runningType(workflowId: string): Promise<string | undefined>;
  /** Whether this server knows a run, and it is over. A run of another server is not known to have ended. */
  hasEnded(workflowId: string, runId: string): Promise<boolean>;
  /** Whether this server knows a run, and it is not over. */
  isOpen(workflowId: string, runId: string): Promise<boolean>;
  /** What `updateSchedules` would do, or `deleteSchedules` for a cluster that `ends`. */
  scheduleEdits(spec: Spec, ends: boolean): Promise<ScheduleEdit[]>;
  /** Terminates the run under an id if it only outlives an earlier run under `owner`. Returns whether the id is free. */
  endOrphan(workflowId: string, owner: string): Promise<boolean>;
  /** Whether a run may set firstboot's search attributes. Asked anew each time, since a server can lose its database. */
  canSetSearchAttributes(): Promise<boolean>;
  /** Points the cluster's schedules, if it has any, at its applied record. Returns their ids. */
  updateSchedules(spec: Spec): Promise<string[]>;
  /** Returns the ids of those that existed. */
  deleteSchedules(cluster: Pick<Spec, 'cluster' | 'store'>): Promise<string[]>;
}

const CALL_LIMIT_MS = 5000;
const SCHEDULES_LIMIT_MS = 60_000;
const GATHER_MS = 100;
const MOST_GAP_MS = 5000;
/** These outlast the longest heartbeat timeout, after which the activity's next attempt reports afresh. */
const MOST_FAILURES = 20;

export class TemporalRuns implements Runs {
  readonly #client: Client;
  readonly #pending = new Map<string, Map<string, ProgressUpdate>>();

  readonly #taskQueue: string;

  constructor(client: Client, taskQueue = 'firstboot') {
    this.#client = client;
    this.#taskQueue = taskQueue;
  }

  async updateSchedules(spec: Spec): Promise<string[]> {
    const updating = (): Promise<{ id: string }[]> => updateSchedules(this.#client, spec, this.#taskQueue);
    return (await this.#client.withDeadline(Date.now() + SCHEDULES_LIMIT_MS, updating)).map(({ id }) => id);
  }

  async deleteSchedules(cluster: Pick<Spec, 'cluster' | 'store'>): Promise<string[]> {
    const deleting = (): Promise<{ id: string }[]> => deleteSchedules(this.#client, cluster);
    return (await this.#client.withDeadline(Date.now() + SCHEDULES_LIMIT_MS, deleting)).map(({ id }) => id);
  }

  canSetSearchAttributes(): Promise<boolean> {
    return registerSearchAttributes(this.#client);
  }

  report({ workflowId, runId, subject }: Watch, waiting: Waiting): void {
    const sending = this.#pending.get(runId);
    const updates = sending ?? new Map<string, ProgressUpdate>();
    updates.set(JSON.stringify(subject), { ...waiting, subject });
    this.#pending.set(runId, updates);
    if (!sending) void this.#send(workflowId, runId, updates);
  }

  /** One signal carries all that has gathered, and a busy run gets them ever less often, to keep its history small. */
  async #send(workflowId: string, runId: string, updates: Map<string, ProgressUpdate>): Promise<void> {
    await sleep(GATHER_MS);
    const handle = this.#client.workflow.getHandle(workflowId, runId);
    for (let sent = 1, failures = 0; updates.size > 0 && failures < MOST_FAILURES; sent += 1) {
      const batch = new Map(updates);
      updates.clear();
      try {
        await this.#limited(() => handle.signal(PROGRESS_SIGNAL, [...batch.values()]));
        failures = 0;
      } catch (error) {
        if (error instanceof WorkflowNotFoundError) break;
        // An activity reports a reason only once, so the run would go on showing an older one.
        for (const [subject, update] of batch) if (!updates.has(subject)) updates.set(subject, update);
        failures += 1;
      }
      await sleep(Math.min(500 * sent, MOST_GAP_MS), undefined, { ref: false });
    }
    this.#pending.delete(runId);
  }

  async startedBy(workflowId: string, runId: string): Promise<string | undefined> {
    const request = { namespace: this.#client.options.namespace, execution: { workflowId, runId }, maximumPageSize: 1 };
    const page = await this.#limited(() => this.#client.workflowService.getWorkflowExecutionHistory(request)).catch(
      () => {},
    );
    return page?.history?.events?.[0]?.workflowExecutionStartedEventAttributes?.identity || undefined;
  }

  async runningType(workflowId: string): Promise<string | undefined> {
    const run = await this.#describe(workflowId);
    return run?.status.name === 'RUNNING' ? run.type : undefined;
  }

  async hasEnded(workflowId: string, runId: string): Promise<boolean> {
    const run = await this.#describe(workflowId, runId);
    return run !== undefined && run.status.name !== 'RUNNING';
  }

  async isOpen(workflowId: string, runId: string): Promise<boolean> {
    return (await this.#describe(workflowId, runId))?.status.name === 'RUNNING';
  }

  async scheduleEdits(spec: Spec, ends: boolean): Promise<ScheduleEdit[]> {
    if (ends)
      return (await this.#limited(() => schedulesOf(this.#client, spec))).map(({ scheduleId: id }) => ({
        id,
        action: 'deleted',
      }));
    const changes = await this.#limited(() => scheduleChanges(this.#client, spec, this.#taskQueue));
    return changes.flatMap(({ id, action }) =>
      action === 'created' || action === 'updated' || action === 'deleted' ? { id, action } : [],
    );
  }

  async endOrphan(workflowId: string, owner: string): Promise<boolean> {
    const line: WorkflowExecutionDescription[] = [];
    let run = await this.#describe(workflowId);
    if (run?.status.name !== 'RUNNING') return true;
    while (run && run.workflowId !== owner) {
      line.unshift(run);
      const parent: WorkflowExecutionDescription['parentExecution'] = run.parentExecution;
      run = parent?.workflowId ? await this.#describe(parent.workflowId, parent.runId ?? undefined) : undefined;
    }
    if (!run || run.status.name === 'RUNNING') return false;
    // From the top, so that a group starts no further node.
    for (const { workflowId: id, runId } of line) {
      const handle = this.#client.workflow.getHandle(id, runId);
      await this.#limited(() => handle.terminate(`The run of ${owner} that started it has ended.`)).catch((error) => {
        if (!(error instanceof WorkflowNotFoundError)) throw error;
      });
    }
    return true;
  }

  async #describe(workflowId: string, runId?: string): Promise<WorkflowExecutionDescription | undefined> {
    try {
      return await this.#limited(() => this.#client.workflow.getHandle(workflowId, runId).describe());
    } catch (error) {
      if (error instanceof WorkflowNotFoundError) return undefined;
      throw error;
    }
  }

  #limited<T>(call: () => Promise<T>): Promise<T> {
    return this.#client.withDeadline(Date.now() + CALL_LIMIT_MS, call);
  }
}
