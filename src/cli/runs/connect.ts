import { hostname, userInfo } from 'node:os';
import { Client } from '@temporalio/client';
import { connectClient, type TemporalSettings } from '../../adapters/temporal/connection.js';
import type { Session } from '../session/call.js';

/** A container's user may have no name. */
function userName(): string {
  try {
    return userInfo().username;
  } catch {
    return `uid ${process.getuid?.()}`;
  }
}

/** The client's identity is who the audit record says started a run. By default it is a process id. */
export async function connect(session: Session, settings: TemporalSettings): Promise<Client> {
  const { connection } = await connectClient(settings);
  session.defer(() => connection.close());
  return new Client({ connection, namespace: settings.namespace, identity: `${userName()}@${hostname()}` });
}
