import { alertLog, secretAt } from '../../adapters/store/catalog.js';
import { parseWebhookUrl, postWebhook } from '../../adapters/webhook.js';
import { textAt } from '../../domain/config/tree.js';
import { toMs } from '../../domain/duration.js';
import { WEBHOOK_KEY } from '../../domain/spec/alerts.js';
import type { Spec } from '../../domain/spec/schema.js';
import type { ClusterAccess } from '../../domain/spec/views.js';
import {
  type AlertStatus,
  asDelivered,
  type Change,
  mergeChanges,
  messageOf,
  withFinding,
} from '../../domain/verify/alert-log.js';
import { problemsIn, type VerifyReport } from '../../domain/verify/report.js';
import type { ActivityContext } from '../runtime/context.js';
import { pathText } from '../secrets.js';
import { type Attempt, attempt, until } from './attempt.js';

export interface AlertInput {
  access: ClusterAccess;
  alerts: Spec['alerts'];
  report: VerifyReport;
  /** The changes that the schedule's earlier runs knew of. */
  carried: Change[];
  budget: string;
}

/** What this worker knows of a cluster's alerts: all there is while the store is sealed. It is never written out. */
interface Memory {
  /** `none` where the store has said that there is no webhook. */
  url?: URL | 'none';
  changes: Change[];
  /** Runs on one worker take turns, since without the store nothing else keeps them apart. */
  turn: Promise<unknown>;
}

const STORE_LIMIT_MS = 6000;

const memories = new Map<string, Memory>();

export function fromStore<T>(step: ActivityContext, work: () => Promise<T>): Promise<Attempt<T>> {
  return until(step, step.now() + STORE_LIMIT_MS, (limited) => attempt(limited, 'the store', work));
}

/**
 * Merges the stored log with the worker's, by compare-and-set. With `sendingUntil` it also claims the undelivered
 * changes for this run, unless another run is sending; without, it gives up this run's claim.
 */
async function syncLog(
  step: ActivityContext,
  access: ClusterAccess,
  memory: Memory,
  see: (changes: Change[]) => Change[],
  sendingUntil?: number,
): Promise<'ours' | 'busy'> {
  let changes: Change[] = [];
  let busy = false;
  await alertLog(step.store, access).update((log) => {
    const { changes: stored = [], sender: holder } = log ?? {};
    changes = see(mergeChanges(stored, memory.changes));
    const ours = holder?.runId === step.runId;
    busy = holder !== undefined && !ours && holder.until > step.now();
    const claims = !busy && sendingUntil !== undefined && changes.some(({ delivered }) => !delivered);
    if (!claims && !ours && JSON.stringify(changes) === JSON.stringify(stored)) return undefined;
    const sender = busy ? holder : claims ? { runId: step.runId, until: sendingUntil } : undefined;
    return { formatVersion: 1, changes, ...(sender && { sender }) };
  });
  memory.changes = mergeChanges(memory.changes, changes);
  return busy ? 'busy' : 'ours';
}

/** Sends in order, and stops at the first failure, whose reason it returns. */
async function deliver(step: ActivityContext, cluster: string, url: URL, memory: Memory): Promise<string | undefined> {
  const { changes } = memory;
  for (const [index, change] of changes.entries()) {
    if (change.delivered) continue;
    const delivery = await postWebhook(
      url,
      messageOf(cluster, change, changes[index - 1]?.state ?? 'healthy'),
      step.signal,
    );
    if (!delivery.delivered)
      return `The webhook did not take an alert: ${delivery.reason}. The next verify sends it again.`;
    memory.changes = mergeChanges(memory.changes, [asDelivered(change)]);
  }
  return undefined;
}

async function alert(
  step: ActivityContext,
  { access, alerts, report, carried, budget }: AlertInput,
  memory: Memory,
): Promise<AlertStatus | undefined> {
  const key = alerts?.webhookKey ?? WEBHOOK_KEY;
  const end = step.startedAt + toMs(budget);
  const webhook = await fromStore(step, () => secretAt(step.store, access, key).read());
  if (webhook.ok) {
    const fields = webhook.value.value;
    memory.url = fields ? parseWebhookUrl(textAt(fields, 'url') ?? textAt(fields, 'webhook') ?? '') : 'none';
  }
  const { url } = memory;
  if (url === 'none') {
    memory.changes = [];
    return alerts && { changes: [], trouble: `No alert is sent, since ${pathText(access, key)} does not exist.` };
  }

  memory.changes = mergeChanges(memory.changes, carried);
  const { state, checkedAt } = report;
  if (state === 'changing' || state === 'shutdown') return { changes: memory.changes };
  const reasons = problemsIn(report).map(({ message }) => message);
  const see = (changes: Change[]): Change[] => withFinding(changes, { id: step.runId, at: checkedAt, state, reasons });
  const claim = webhook.ok ? await fromStore(step, () => syncLog(step, access, memory, see, url && end)) : webhook;
  memory.changes = see(memory.changes);

  let trouble = claim.ok ? undefined : `The store does not hold the state of the alerts: ${claim.finding.message}`;
  if (!url) {
    trouble = webhook.ok
      ? `No alert is sent, since ${pathText(access, key)} has no http or https URL in the field "url".`
      : `Alerts wait for a run that can read the webhook's URL: ${webhook.finding.message}`;
  } else if ((!claim.ok || claim.value === 'ours') && memory.changes.some(({ delivered }) => !delivered)) {
    trouble =
      (await until(step, end - STORE_LIMIT_MS, (limited) => deliver(limited, access.cluster, url, memory))) ?? trouble;
    if (claim.ok) await fromStore(step, () => syncLog(step, access, memory, (changes) => changes));
  }
  return { changes: memory.changes, ...(trouble !== undefined && { trouble }) };
}

/** Tells Prometheus of a report, and the webhook of every change of state that it has not had. */
export async function sendAlerts(step: ActivityContext, input: AlertInput): Promise<AlertStatus | undefined> {
  const { access, report } = input;
  step.metrics.recordReport(report);
  const name = JSON.stringify([access.cluster, pathText(access, input.alerts?.webhookKey ?? WEBHOOK_KEY)]);
  const memory = memories.get(name) ?? { changes: [], turn: Promise.resolve() };
  memories.set(name, memory);
  const alerting = memory.turn.then(() => alert(step, input, memory));
  memory.turn = alerting.catch(() => {});
  const status = await alerting;
  step.metrics.recordUndelivered(access.cluster, status?.changes.filter(({ delivered }) => !delivered).length ?? 0);
  return status;
}
