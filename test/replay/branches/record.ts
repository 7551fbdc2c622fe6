// npx tsx test/replay/branches/record.ts <set> [workflow bundle], after a build: runs each script that has no
// history yet, with stub activities, and records it into histories/<set>. It never overwrites a history.
import { mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { basename } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { Context } from '@temporalio/activity';
import type { Client, Connection, WorkflowHandle } from '@temporalio/client';
import { historyToJSON } from '@temporalio/common/proto-utils';
import { DefaultLogger, NativeConnection, Runtime, Worker } from '@temporalio/worker';
import { FAST_SETTINGS, startDevServer } from '../../../src/adapters/temporal/dev-server.js';
import { isolate } from '../../chaos/isolate.js';
import { temporalClient } from '../../support/temporal.js';
import { until } from '../../support/until.js';
import { anonymous } from '../scrub.js';
import { SCRIPTS } from './index.js';
import { HOLD, LOCK, type Script, USUAL } from './script.js';

const here = (path: string): string => fileURLToPath(new URL(path, import.meta.url));
const [set = '', codePath = here('../../../dist/workflow-bundle.js')] = process.argv.slice(2);
if (!/^\w[\w.-]*$/.test(set)) throw new Error('Name the set with letters, digits, "." and "-".');
const pathOf = (name: string): string => here(`../histories/${set}/${name}.json`);
const taskQueue = 'firstboot';
const KEYWORD = 2;

let current = { stubs: USUAL, calls: new Map<string, number>(), held: false };

function activity(name: string) {
  return async (input: never): Promise<unknown> => {
    const run = current;
    run.calls.set(name, (run.calls.get(name) ?? 0) + 1);
    const answer = run.stubs[name]!(input, run.calls.get(name)!);
    while (answer === HOLD) {
      run.held = true;
      Context.current().heartbeat();
      await Context.current().sleep(100);
    }
    return answer;
  };
}

const textOf = async (handle: WorkflowHandle): Promise<string> => historyToJSON(await handle.fetchHistory());

async function start(client: Client, script: Script): Promise<WorkflowHandle> {
  const { type, input, id: workflowId = LOCK, memo, scheduled } = script;
  if (!scheduled) {
    const { firstExecutionRunId } = await client.workflow.start(type, { taskQueue, workflowId, memo, args: [input] });
    return client.workflow.getHandle(workflowId, firstExecutionRunId);
  }
  const action = { type: 'startWorkflow', workflowType: type, workflowId, taskQueue, args: [input] } as const;
  const schedule = await client.schedule.create({ scheduleId: `${type}-${Date.now()}`, spec: {}, action });
  let last: WorkflowHandle | undefined;
  for (let count = 0; count < scheduled; count += 1) {
    await schedule.trigger('BUFFER_ALL');
    const { workflow } = await until(async () => (await schedule.describe()).info.recentActions[count]?.action);
    last = client.workflow.getHandle(workflow.workflowId, workflow.firstExecutionRunId);
  }
  return last!;
}

/** The histories of one script, by name. */
async function play(client: Client, name: string, script: Script): Promise<Map<string, string>> {
  current = { stubs: { ...USUAL, ...script.stubs }, calls: new Map(), held: false };
  const histories = new Map<string, string>();
  const handle = await start(client, script);
  const children = Object.entries(script.children ?? {}).map(
    ([of, id]) => [of, client.workflow.getHandle(id)] as const,
  );
  const runs = [[name, handle] as const, ...children];
  const isOpen = async (run: WorkflowHandle): Promise<boolean> => (await run.describe()).status.name === 'RUNNING';

  if (script.ends === 'CANCELLED' || script.terminate) {
    const { holdAt } = script;
    await until(async () => (holdAt ? (await textOf(handle)).includes(holdAt) : current.held));
    await handle.signal('progress', [{ subject: { node: 'cp1' }, reason: 'its disk' }]);
    // What runs beside the held step gets as far as it can.
    let last = '';
    while (last !== (last = await textOf(handle))) await sleep(400);
    if (!script.terminate) for (const [of, run] of runs) histories.set(`${of}-open`, await textOf(run));
    await (script.terminate ? client.workflow.getHandle(script.terminate).terminate() : handle.cancel());
  }
  for (const [of, run] of runs) {
    await until(async () => !(await isOpen(run)));
    histories.set(script.ends === 'CANCELLED' ? `${of}-cancelled` : of, await textOf(run));
  }
  const { status } = await handle.describe();
  if (status.name !== script.ends) throw new Error(`It ended as ${status.name}.`);
  if (script.shows && !histories.get(name)!.includes(script.shows)) throw new Error(`It has no ${script.shows}.`);
  return histories;
}

async function recordOn(settings: Record<string, number>, scripts: [string, Script][]): Promise<void> {
  if (scripts.length === 0) return;
  const server = await startDevServer({ ui: false, dynamicConfig: { ...FAST_SETTINGS, ...settings } });
  const client = await temporalClient(server.address);
  const searchAttributes = { TalosCluster: KEYWORD, FirstbootPhase: KEYWORD };
  await (client.connection as Connection).operatorService.addSearchAttributes({
    namespace: 'default',
    searchAttributes,
  });
  const connection = await NativeConnection.connect({ address: server.address });
  const activities = Object.fromEntries(
    [USUAL, ...scripts.map(([, script]) => script.stubs ?? {})]
      .flatMap((stubs) => Object.keys(stubs))
      .map((name) => [name, activity(name)]),
  );
  const options = { connection, taskQueue, activities, maxHeartbeatThrottleInterval: 100, shutdownGraceTime: 1 };
  const worker = await Worker.create({ ...options, workflowBundle: { codePath } });
  await worker.runUntil(async () => {
    for (const [name, script] of scripts) {
      const others = await Promise.all(
        (script.busy ?? []).map((workflowId) => client.workflow.start('other', { workflowId, taskQueue: 'unserved' })),
      );
      try {
        for (const [of, text] of await play(client, name, script)) {
          writeFileSync(pathOf(of), `${JSON.stringify(anonymous(JSON.parse(text)))}\n`, { flag: 'wx' });
          console.log(`added ${of}`);
        }
      } catch (error) {
        console.error(`${name} was not recorded. ${String(error)}`);
        process.exitCode = 1;
      }
      await Promise.all(others.map((other) => other.terminate()));
    }
  });
  await Promise.all([connection.close(), client.connection.close(), server.stop()]);
}

await isolate(['temporal']);
Runtime.install({ logger: new DefaultLogger('ERROR') });
mkdirSync(here(`../histories/${set}`), { recursive: true });
const recorded = readdirSync(here('../histories'), { recursive: true, encoding: 'utf8' }).map((path) =>
  basename(path).replace(/(-open)?\.json$/, ''),
);
const missing = Object.entries(SCRIPTS).filter(([name]) => !recorded.includes(name));
const withShort = (wanted?: true) => missing.filter(([, script]) => script.shortHistories === wanted);
await recordOn({}, withShort(undefined));
await recordOn({ 'limit.historyCount.suggestContinueAsNew': 40 }, withShort(true));
