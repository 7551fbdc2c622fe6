import { lastVerify } from '../../adapters/store/catalog.js';
import { withReport } from '../../domain/fleet/last-verify.js';
import type { AlertStatus } from '../../domain/verify/alert-log.js';
import type { ActivityContext } from '../runtime/context.js';
import { type AlertInput, fromStore, sendAlerts } from './send-alerts.js';

/** Records a report, and sends its alerts. A record that cannot be written grows stale, and then reads as unknown. */
export async function announceReport(step: ActivityContext, input: AlertInput): Promise<AlertStatus | undefined> {
  const { access, report } = input;
  const [status] = await Promise.all([
    sendAlerts(step, input),
    fromStore(step, () => lastVerify(step.store, access).update((last) => withReport(last, report, step.now()))),
  ]);
  return status;
}
