import { observeInsecurely } from '../activities/observe.js';
import { createTalos } from '../adapters/talos/talos.js';
import type { ClusterFile } from '../cluster-file/read.js';
import { isRendered } from '../cluster-file/schema.js';
import { label, listOf, ProblemError } from '../domain/problems.js';

const PROBE_MS = 1000;

/** New keys would not open a machine that is configured, and would then stand in the way of its own. */
export async function refuseConfigured({ access, content }: ClusterFile, signal: AbortSignal): Promise<void> {
  if (content.secrets || !content.nodes.every(isRendered)) return;
  const talos = createTalos();
  const found = await Promise.all(
    content.nodes.map(async ({ name, address: { address } }) => {
      const { state } = await observeInsecurely(
        { talos, now: Date.now },
        { address, timeoutMs: PROBE_MS, signal, lane: access.cluster },
      );
      return state === 'foreign' ? [label({ name, address })] : [];
    }),
  );
  if (found.flat().length === 0) return;
  throw new ProblemError({
    type: 'ForeignNode',
    message: `The store has no keys of ${access.cluster}, and these machines are configured already: ${listOf(found.flat())}. No keys were made.`,
    next: 'Name the store that has its keys, or bring them in with: firstboot store import <export>. For a cluster of another tool, run: firstboot import. Otherwise correct the addresses.',
  });
}
