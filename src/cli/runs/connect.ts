import { Client } from '@temporalio/client';
import { connectClient, type TemporalSettings } from '../../adapters/temporal/connection.js';
import type { Session } from '../session/call.js';
import { identity } from '../session/identity.js';

/** The client's identity is who the audit record says started a run. By default it is a process id. */
export async function connect(session: Session, settings: TemporalSettings): Promise<Client> {
  const { connection } = await connectClient(settings);
  session.defer(() => connection.close());
  return new Client({ connection, namespace: settings.namespace, identity: identity() });
}
