import { describeSize } from '../../domain/preflight/disk-contents.js';
import type { ActivityContext } from '../runtime/context.js';

const REPORT_EVERY_MS = 2000;

/** Passes a stream on, counts it into `passed`, and shows how far it is. `what` completes "waiting for". */
export async function* withProgress(
  step: ActivityContext,
  chunks: AsyncIterable<Uint8Array>,
  what: string,
  total: number,
  passed = { bytes: 0 },
): AsyncGenerator<Uint8Array> {
  step.waiting({ reason: `${what} (${describeSize(total)})` });
  let shownAt = step.now();
  for await (const chunk of chunks) {
    passed.bytes += chunk.length;
    if (step.now() - shownAt >= REPORT_EVERY_MS) {
      shownAt = step.now();
      step.waiting({ reason: `${what} (${describeSize(passed.bytes)} of ${describeSize(total)})` });
    }
    yield chunk;
  }
}
