import { type Client, Connection } from '@temporalio/client';
import { CLUSTER_ATTRIBUTE, PHASE_ATTRIBUTE } from '../../domain/status.js';

const KEYWORD = 2;
const NAMES = [CLUSTER_ATTRIBUTE, PHASE_ATTRIBUTE];

/**
 * Registers the search attributes where the server allows it, and tells whether they can be used. Setting one that is
 * not registered would fail every task of the workflow.
 */
export async function registerSearchAttributes(client: Client): Promise<boolean> {
  const { namespace } = client.options;
  const { connection } = client;
  if (!(connection instanceof Connection)) return false;
  const operator = connection.operatorService;
  const registered = async (): Promise<Record<string, number>> =>
    (await operator.listSearchAttributes({ namespace })).customAttributes;
  try {
    return await client.withDeadline(Date.now() + 3000, async () => {
      const before = await registered();
      const searchAttributes = Object.fromEntries(
        NAMES.filter((name) => !(name in before)).map((name) => [name, KEYWORD]),
      );
      const missing = Object.keys(searchAttributes).length > 0;
      // Another worker may register them at the same moment, so the list has the last word.
      if (missing) await operator.addSearchAttributes({ namespace, searchAttributes }).catch(() => {});
      const after = missing ? await registered() : before;
      return NAMES.every((name) => after[name] === KEYWORD);
    });
  } catch {
    return false;
  }
}
