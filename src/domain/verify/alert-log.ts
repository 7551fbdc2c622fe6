// The changes of a cluster's state, and which of them the webhook has had. Copies of the log are kept in the store, in
// each worker and in each run's report, so that one is at hand while the store is not. Any copies merge to one log.
import { z } from 'zod';
import { at } from '../config/tree.js';

const changeSchema = z.object({
  /** The run that saw the change. */
  id: z.string(),
  at: z.iso.datetime(),
  state: z.enum(['healthy', 'degraded', 'inconclusive']),
  delivered: z.boolean(),
  /** Kept only until it is delivered. */
  reasons: z.array(z.string()),
});

export const alertLogSchema = z.object({
  formatVersion: z.literal(1),
  changes: z.array(changeSchema),
  /** The run that is sending the undelivered changes. */
  sender: z.object({ runId: z.string(), until: z.number() }).optional(),
});

export type AlertLog = z.output<typeof alertLogSchema>;
export type Change = z.output<typeof changeSchema>;

export interface AlertStatus {
  changes: Change[];
  /** What kept a change from being delivered or recorded. */
  trouble?: string;
}

const MOST_CHANGES = 20;
const MOST_REASONS = 8;
const MOST_REASON_LENGTH = 400;

/** The changes in an AlertStatus. Anything else holds none. */
export function changesIn(value: unknown): Change[] {
  return changeSchema.array().safeParse(at(value, 'changes')).data ?? [];
}

export function asDelivered(change: Change): Change {
  return { ...change, delivered: true, reasons: [] };
}

/** Neighbours with one state are one change: they are copies, or two runs saw it without knowing of each other. */
export function mergeChanges(...logs: (readonly Change[])[]): Change[] {
  const order = ({ at: time, id }: Change): string => `${time} ${id}`;
  const merged: Change[] = [];
  for (const change of logs.flat().toSorted((a, b) => Number(order(a) > order(b)) - Number(order(a) < order(b)))) {
    const last = merged.at(-1);
    if (last?.state !== change.state) merged.push(change);
    else if (change.delivered) merged[merged.length - 1] = asDelivered(last);
  }
  return merged.slice(-MOST_CHANGES);
}

/** A cluster counts as healthy until it is seen otherwise, and a slow run never overrules one that began after it. */
export function withFinding(changes: readonly Change[], seen: Omit<Change, 'delivered'>): Change[] {
  const last = changes.at(-1);
  if (seen.state === (last?.state ?? 'healthy') || (last && last.at >= seen.at)) return [...changes];
  const shown = seen.reasons.slice(0, MOST_REASONS).map((reason) => {
    const characters = Array.from(reason);
    return characters.length > MOST_REASON_LENGTH ? `${characters.slice(0, MOST_REASON_LENGTH).join('')}...` : reason;
  });
  const more = seen.reasons.length - shown.length;
  return mergeChanges(changes, [
    { ...seen, delivered: false, reasons: more > 0 ? [...shown, `And ${more} more.`] : shown },
  ]);
}

export interface AlertMessage extends Omit<Change, 'delivered'> {
  /** For Slack, which ignores the fields that it does not know. */
  text: string;
  mrkdwn: false;
  cluster: string;
  previous: Change['state'];
}

/** Slack reads `<...>` as a mention or a link even where its Markdown is off. */
function escapeForSlack(text: string): string {
  return text.replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;');
}

export function messageOf(
  cluster: string,
  { delivered: _, ...change }: Change,
  previous: Change['state'],
): AlertMessage {
  const headline = `Cluster ${cluster} is ${change.state}${change.state === 'healthy' ? ' again' : ''}, as of ${change.at}.`;
  const text = escapeForSlack([headline, ...change.reasons.map((reason) => `- ${reason}`)].join('\n'));
  return { text, mrkdwn: false, cluster, previous, ...change };
}
