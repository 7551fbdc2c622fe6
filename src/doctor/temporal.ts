import { access, constants } from 'node:fs/promises';
import { hostname } from 'node:os';
import type { Client } from '@temporalio/client';
import { type Environment, firstbootHome, temporalFolder } from '../adapters/home.js';
import { nearestExisting } from '../adapters/store/durable-files.js';
import { usesFileStore } from '../adapters/store/open.js';
import { connectClient, temporalSettings } from '../adapters/temporal/connection.js';
import { folderFault } from '../adapters/temporal/database-folder.js';
import { howToGetTemporal, serverVersionOf, versionFault } from '../adapters/temporal/program-version.js';
import { listOf } from '../domain/problems.js';
import { taskQueue } from '../settings.js';
import { type Check, failed } from './check.js';
import { POLLER_SILENCE_S, pollersOf } from './pollers.js';
import { locate, notInstalled } from './programs.js';

async function checkWorker(client: Client, env: Environment): Promise<Check> {
  const queue = taskQueue(env);
  const name = 'worker';
  const [workflows, activities] = await Promise.all([
    pollersOf(client, queue, 'workflows'),
    pollersOf(client, queue, 'activities'),
  ]);
  if (!workflows || !activities) {
    const next = `Ask with a login that may: temporal task-queue describe --task-queue ${queue}`;
    return { name, state: 'unknown', found: `Temporal does not say who polls the task queue ${queue}.`, next };
  }
  // A worker's identity is <pid>@<host>.
  const remote = activities.filter((identity) => !identity.endsWith(`@${hostname()}`));
  if (remote.length > 0 && usesFileStore(env)) {
    const found = `${listOf(remote, 5)} polls ${queue} from another host, and the secrets here are in local files.`;
    return {
      name,
      state: 'warn',
      found,
      next: "Set BAO_ADDR or VAULT_ADDR to the service's store, unless it shares this FIRSTBOOT_HOME.",
    };
  }
  if (workflows.length > 0 && activities.length > 0) {
    return {
      name,
      state: 'pass',
      found: `The task queue ${queue} was polled in the last ${POLLER_SILENCE_S} s by ${listOf(workflows, 5)}.`,
    };
  }
  const next = 'Start one with the same TEMPORAL_* settings and FIRSTBOOT_TASK_QUEUE: firstboot worker';
  return { name, state: 'fail', found: `No worker is polling the task queue ${queue}, so runs would wait.`, next };
}

async function checkProgram(env: Environment, home: string): Promise<Omit<Check, 'name'>> {
  const path = locate('temporal', env)?.path;
  if (path === undefined) return notInstalled('temporal');
  const fault = versionFault(path, await serverVersionOf(path));
  return fault
    ? { state: 'warn', found: fault, next: howToGetTemporal() }
    : { state: 'pass', found: `Embedded: commands start ${path}, with its database in ${home}.` };
}

async function checkEmbedded(env: Environment): Promise<Check[]> {
  const name = 'temporal';
  const home = firstbootHome(env);
  const writable = await nearestExisting(home)
    .then((folder) => access(`${folder}/.`, constants.W_OK | constants.X_OK))
    .then(
      () => true,
      () => false,
    );
  const next = 'Set FIRSTBOOT_HOME to a folder that this user can write to, or TEMPORAL_ADDRESS to a server.';
  const fault = await folderFault(temporalFolder(env));
  const server: Omit<Check, 'name'> = fault
    ? { state: 'fail', found: fault }
    : writable
      ? await checkProgram(env, home)
      : { state: 'fail', found: `The embedded server cannot keep its database in ${home}.`, next };
  return [
    { name, ...server },
    { name: 'worker', state: 'pass', found: 'Embedded: commands start one.' },
  ];
}

export async function checkTemporal(env: Environment): Promise<Check[]> {
  let client: Client | undefined;
  try {
    const settings = temporalSettings(env);
    if (!settings.configured) return await checkEmbedded(env);
    client = await connectClient(settings);
    const found = `${settings.address} has the namespace ${settings.namespace}.`;
    return [{ name: 'temporal', state: 'pass', found }, await checkWorker(client, env)];
  } catch (error) {
    return [failed('temporal', error), { name: 'worker', state: 'unknown', found: 'Not checked without Temporal.' }];
  } finally {
    await client?.connection.close();
  }
}
