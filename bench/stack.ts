import { mkdtempSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { WorkflowHandle } from '@temporalio/client';
import type { History } from '@temporalio/common/proto-utils';
import { type DevServer, startDevServer } from '../src/adapters/temporal/dev-server.js';
import { Lab, type LabOptions } from '../test/support/lab.js';
import { Service } from '../test/support/service.js';
import { CLI } from '../test/support/worker.js';
import { TIMES } from './floor.js';
import { usageOf } from './usage.js';

/** One run's measurements, by name. */
export type Figures = Record<string, number>;

/** The main script of the build that is measured. */
export const BUILD = process.env['BENCH_BUILD'] ?? CLI;

/** Talos's default pod range has room for 256 nodes. */
export function podRangeFor(nodes: number): Record<string, unknown> | undefined {
  return nodes > 256 ? { cluster: { network: { podSubnets: ['10.240.0.0/14'] } } } : undefined;
}

const COUNTER = new URL('count-processes.js', import.meta.url).href;

/** `temporal server start-dev` as it comes, a worker with default settings, and simulated machines in this process. */
export class Stack {
  readonly folder = mkdtempSync(join(tmpdir(), 'firstboot-bench-'));
  readonly service = new Service();
  readonly #opened: { close(): Promise<void> }[] = [];
  readonly #processCount = join(this.folder, 'processes');
  #server!: DevServer;

  async open(): Promise<this> {
    this.#server = await startDevServer();
    writeFileSync(this.#processCount, '');
    await this.service.open({
      cli: BUILD,
      env: { TEMPORAL_ADDRESS: this.#server.address, FIRSTBOOT_LOG_LEVEL: undefined },
      workerEnv: {
        NODE_OPTIONS: `--import=${COUNTER} ${process.env['BENCH_WORKER_OPTIONS'] ?? ''}`,
        BENCH_PROCESS_COUNT: this.#processCount,
      },
    });
    return this;
  }

  /** Three control planes, and workers for the rest. Each node has a config of its own. */
  async lab(nodes: number, options: LabOptions = {}): Promise<Lab> {
    const spec = { cni: { daemonSet: 'kube-system/kube-flannel' } };
    const lab = new Lab(this.service, {
      controlPlanes: 3,
      workers: nodes - 3,
      times: TIMES,
      spec,
      configs: { patch: podRangeFor(nodes) },
      ...options,
    });
    // A test's lab has no soak. A benchmark has the default, and an earlier build may not know the field.
    lab.spec.roll = options.spec?.roll;
    return this.own(lab).open();
  }

  /** Closes it with the stack. */
  own<T extends { close(): Promise<void> }>(it: T): T {
    this.#opened.push(it);
    return it;
  }

  /** What the worker, its talosctl processes, the server and the simulator use while `work` runs. */
  async measure(work: () => Promise<unknown>): Promise<Figures> {
    const pids = [this.service.worker.pid, this.#server.pid, process.pid];
    const before = pids.map((pid) => usageOf(pid));
    const processesBefore = statSync(this.#processCount).size;
    await work();
    const [worker, server, simulator] = pids.map((pid, index) => usageOf(pid, before[index]));
    const ours = worker!.cpuSeconds + worker!.childCpuSeconds + server!.cpuSeconds;
    return {
      'CPU s without the simulator': ours,
      'worker CPU s': worker!.cpuSeconds,
      'talosctl CPU s': worker!.childCpuSeconds,
      'server CPU s': server!.cpuSeconds,
      'simulator CPU s': simulator!.cpuSeconds,
      "simulator's share of all CPU": simulator!.cpuSeconds / (ours + simulator!.cpuSeconds),
      'worker peak MB': worker!.peakMb,
      'server peak MB': server!.peakMb,
      'simulator peak MB': simulator!.peakMb,
      'talosctl processes': statSync(this.#processCount).size - processesBefore,
    };
  }

  /** The largest history and payload among a run and all its descendants, and the tasks of them all. */
  async histories(root: WorkflowHandle): Promise<Figures> {
    const most = { 'largest history, events': 0, 'largest history, kB': 0, 'largest payload, kB': 0 };
    const tasks = { 'workflow tasks': 0, activities: 0 };
    const payloadBytes = (value: unknown): number =>
      value instanceof Uint8Array
        ? value.length
        : typeof value === 'object' && value
          ? Math.max(0, ...Object.values(value).map(payloadBytes))
          : 0;
    for (const pending = [root]; pending.length > 0;) {
      const handle = pending.pop()!;
      const { historyLength, historySize = 0, workflowId, runId } = await handle.describe();
      const events = await this.#eventsOf({ workflowId, runId });
      most['largest history, events'] = Math.max(most['largest history, events'], historyLength);
      most['largest history, kB'] = Math.max(most['largest history, kB'], historySize / 1000);
      most['largest payload, kB'] = Math.max(most['largest payload, kB'], payloadBytes(events) / 1000);
      for (const { childWorkflowExecutionStartedEventAttributes: child, ...event } of events) {
        if (event.workflowTaskCompletedEventAttributes) tasks['workflow tasks'] += 1;
        if (event.activityTaskScheduledEventAttributes) tasks.activities += 1;
        if (child)
          pending.push(
            this.service.client.workflow.getHandle(
              child.workflowExecution!.workflowId!,
              child.workflowExecution!.runId!,
            ),
          );
      }
    }
    return { ...most, ...tasks };
  }

  /** In small pages, since a usual one of 1,000 nodes can be past gRPC's 4 MiB. */
  async #eventsOf(execution: { workflowId: string; runId: string }): Promise<NonNullable<History['events']>> {
    const { workflowService, options } = this.service.client;
    const events: NonNullable<History['events']> = [];
    let nextPageToken: Uint8Array | undefined;
    do {
      const request = { namespace: options.namespace, execution, maximumPageSize: 10, nextPageToken };
      const page = await workflowService.getWorkflowExecutionHistory(request);
      events.push(...(page.history?.events ?? []));
      ({ nextPageToken } = page);
    } while (nextPageToken?.length);
    return events;
  }

  async close(): Promise<void> {
    await Promise.all(this.#opened.map((it) => it.close()));
    await this.service.worker?.signal('SIGTERM');
    await this.service.close();
    await this.#server?.stop();
    rmSync(this.folder, { recursive: true, force: true });
  }
}
