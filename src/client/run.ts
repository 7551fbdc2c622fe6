import {
  ApplicationFailure,
  type Client,
  defaultPayloadConverter,
  WorkflowFailedError,
  type WorkflowHandle,
  WorkflowNotFoundError,
} from '@temporalio/client';
import type { Environment } from '../adapters/home.js';
import { openStore } from '../adapters/store/open.js';
import { approvalRecord } from '../adapters/store/run.js';
import {
  type Answer,
  APPROVE,
  CONTINUE,
  PAUSE,
  PAUSE_QUERY,
  type PauseState,
  PLAN_QUERY,
  type PlanStatus,
  REJECT,
} from '../domain/approval.js';
import { isApprovedInStore } from '../domain/catalog.js';
import { at } from '../domain/config/tree.js';
import { type Problem, ProblemError } from '../domain/problems.js';
import { parseSpec } from '../domain/spec/parse.js';
import { type RunStatus, STATUS_QUERY } from '../domain/status.js';

export interface Run<Result> {
  readonly workflowId: string;
  readonly runId: string;
  /** Rejects with a RunFailedError, or with Temporal's WorkflowFailedError if the run was cancelled or terminated. */
  result(): Promise<Result>;
  status(): Promise<RunStatus>;
  /** Asks it to stop. Nothing is undone. */
  cancel(): Promise<void>;
}

/** A run that ended in problems. `cause` is Temporal's own error. */
export class RunFailedError extends ProblemError {
  /** What the failure holds beside its problems, such as the report of a verify. */
  readonly details: Record<string, unknown>;

  constructor(problems: readonly [Problem, ...Problem[]], details: Record<string, unknown>, cause: Error) {
    super(...problems);
    this.details = details;
    this.cause = cause;
  }
}

function withProblems(error: unknown): unknown {
  if (!(error instanceof Error) || !(error.cause instanceof ApplicationFailure)) return error;
  const { problems = [], ...details } = (error.cause.details?.[0] ?? {}) as { problems?: Problem[] };
  const [first, ...rest] = problems;
  return first ? new RunFailedError([first, ...rest], details, error) : error;
}

export interface RunAddress {
  type: string;
  workflowId: string;
  runId: string;
}

export interface RunSettings {
  queryTimeoutMs: number;
  /** The store's settings, for an approval that has to be there. */
  env: Environment;
}

/** One run. It stays with its own when a later one takes the id. */
export class ClusterRun<Result = unknown> implements Run<Result> {
  readonly type: string;
  readonly workflowId: string;
  readonly runId: string;
  /** For what only Temporal's own client does. */
  readonly handle: WorkflowHandle;
  readonly #client: Client;
  readonly #settings: RunSettings;

  constructor(client: Client, { type, workflowId, runId }: RunAddress, settings: RunSettings) {
    this.type = type;
    this.workflowId = workflowId;
    this.runId = runId;
    this.handle = client.workflow.getHandle(workflowId, runId);
    this.#client = client;
    this.#settings = settings;
  }

  async result(): Promise<Result> {
    try {
      return (await this.handle.result()) as Result;
    } catch (error) {
      throw error instanceof WorkflowFailedError ? withProblems(error) : error;
    }
  }

  /** A large roll leaves each group of nodes to a child, whose lines take the place of the run's own. */
  async status(): Promise<RunStatus> {
    const status = await this.#query<RunStatus>(this.handle, STATUS_QUERY);
    if (status.group === undefined) return status;
    const group = await this.#query<RunStatus>(this.#client.workflow.getHandle(status.group), STATUS_QUERY).catch(
      () => undefined,
    );
    const lines = new Map(group?.nodes.map((node) => [node.name, node]));
    return { ...status, nodes: status.nodes.map((node) => lines.get(node.name) ?? node) };
  }

  async cancel(): Promise<void> {
    await this.handle.cancel();
  }

  /** Of a changing run, during it and after it: its plan, and whether that has been answered. */
  plan(): Promise<PlanStatus> {
    return this.#query(this.handle, PLAN_QUERY);
  }

  /** With the digest of the plan that was seen, no other can be approved. That of a plan which erases or only reboots goes into the store. */
  async approve(answer: Answer = {}): Promise<PlanStatus> {
    const { inStore, plan } = isApprovedInStore(this) ? await this.plan() : {};
    if (inStore && plan && (answer.digest ?? plan.digest) === plan.digest) {
      const store = openStore(this.#settings.env);
      const approval = {
        formatVersion: 1,
        runId: this.runId,
        digest: plan.digest,
        by: answer.by ?? this.#client.options.identity,
      } as const;
      await approvalRecord(store, parseSpec(at(await this.input(), 'spec')))
        .update(() => approval)
        .finally(() => store.close());
    }
    return this.#answer(APPROVE, answer);
  }

  reject(answer: Answer = {}): Promise<PlanStatus> {
    return this.#answer(REJECT, answer);
  }

  /** Of an applyCluster or rollConfig run: it finishes the nodes that it has begun, and waits for `continue`. */
  async pause(): Promise<void> {
    await this.handle.signal(PAUSE);
  }

  async continue(): Promise<void> {
    await this.handle.signal(CONTINUE);
  }

  pauseState(): Promise<PauseState> {
    return this.#query(this.handle, PAUSE_QUERY);
  }

  /** A reset terminates a run, and its work goes on in the one that this returns. */
  async resetTo(): Promise<ClusterRun<Result> | undefined> {
    const runId = (await this.handle.describe()).raw.workflowExtendedInfo?.resetRunId;
    const { type, workflowId } = this;
    return runId ? new ClusterRun(this.#client, { type, workflowId, runId }, this.#settings) : undefined;
  }

  /** The first argument that it was started with. */
  async input(): Promise<unknown> {
    const { workflowId, runId } = this;
    const request = { namespace: this.#client.options.namespace, execution: { workflowId, runId }, maximumPageSize: 1 };
    const { history } = await this.#client.workflowService.getWorkflowExecutionHistory(request);
    const payload = history?.events?.[0]?.workflowExecutionStartedEventAttributes?.input?.payloads?.[0];
    return payload && defaultPayloadConverter.fromPayload(payload);
  }

  async #answer(name: string, { digest, by = this.#client.options.identity }: Answer): Promise<PlanStatus> {
    try {
      return await this.handle.executeUpdate<PlanStatus, [Answer]>(name, { args: [{ digest, by }] });
    } catch (error) {
      throw withProblems(error);
    }
  }

  #query<Value>(handle: WorkflowHandle, name: string): Promise<Value> {
    return this.#client.withDeadline(Date.now() + this.#settings.queryTimeoutMs, () => handle.query<Value>(name));
  }
}

/** For an answer that may come too late, in which case the run's own end says what became of it. */
export async function unlessAnswered(run: ClusterRun, answer: Promise<unknown>): Promise<void> {
  try {
    await answer;
  } catch (error) {
    if (!(error instanceof WorkflowNotFoundError) && (await run.plan()).approval === 'waiting') throw error;
  }
}
