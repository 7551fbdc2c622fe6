import { existsSync } from 'node:fs';
import type { Client } from '@temporalio/client';
import type { Environment } from '../adapters/home.js';
import { connectClient, temporalSettings } from '../adapters/temporal/connection.js';
import { Lease } from './lease.js';
import { embeddedEnvironment, embeddedPaths } from './settings.js';

export interface Visit {
  client: Client;
  /** The identity of the worker that polls a task queue, if one does. */
  worker: (queue: string) => Promise<string | undefined>;
}

export function hasEmbeddedDatabase(env: Environment): boolean {
  return existsSync(embeddedPaths(env).database);
}

/** Holds the embedded server, with no worker, while `look` lasts. `temporal` is the path of the program. */
export async function visitEmbedded<Value>(
  env: Environment,
  temporal: string,
  look: (visit: Visit) => Promise<Value>,
): Promise<Value> {
  const lease = new Lease(embeddedPaths(env));
  let client: Client | undefined;
  try {
    const { address } = await lease.acquire({ temporal }, new AbortController().signal);
    // The gRPC library would send even a loopback call to the user's proxy.
    process.env['no_grpc_proxy'] = '127.0.0.1';
    client = await connectClient(temporalSettings(embeddedEnvironment(env, address)));
    return await Promise.race([lease.lost, look({ client, worker: (queue) => lease.worker(queue) })]);
  } finally {
    await client?.connection.close();
    await lease.release();
  }
}
