// The secrets that firstboot cannot make: a custom route's certificate, and the URL of the alert webhook.
import { certificateFor } from '../adapters/caddy/certificate.js';
import { secretAt } from '../adapters/store/catalog.js';
import type { SecretStore } from '../adapters/store/secret-store.js';
import { parseWebhookUrl } from '../adapters/webhook.js';
import { certificateKeyOf } from '../domain/ingress/plan.js';
import { listOf, ProblemError } from '../domain/problems.js';
import { WEBHOOK_KEY } from '../domain/spec/alerts.js';
import type { Spec } from '../domain/spec/schema.js';

export type PutAccess = Pick<Spec, 'store' | 'ingress' | 'alerts'>;
type Fields = Record<string, string>;

/** A key that the file gives to the user. */
export interface Slot {
  key: string;
  fieldNames: string[];
  /** Why the fields cannot be used, in words that are safe to show. */
  faultOf(fields: Fields): string | undefined;
}

/** A key with one of these holds something that firstboot wrote, whatever the file calls it. */
const OWN_FIELDS = ['config', 'secrets', 'talosconfig', 'kubeconfig', 'manifest', 'formatVersion'];

function refusal(message: string, next: string): ProblemError {
  return new ProblemError({ type: 'InvalidSpec', message: `${message} Nothing was stored.`, next });
}

export function slotFor({ ingress, alerts }: PutAccess, key: string): Slot {
  const webhookKey = alerts?.webhookKey ?? WEBHOOK_KEY;
  if (key === webhookKey) {
    const fault = 'The url is not one http or https address.';
    const isUrl = (text: string): boolean => !/\s/.test(text) && parseWebhookUrl(text) !== undefined;
    return { key, fieldNames: ['url'], faultOf: ({ url = '' }) => (isUrl(url) ? undefined : fault) };
  }
  const custom = ingress?.routes.filter(({ tls }) => tls === 'custom') ?? [];
  const routes = custom.filter((route) => certificateKeyOf(route) === key);
  if (routes.length === 0) {
    throw refusal(
      `The file has no use for that key. It has one for ${listOf([webhookKey, ...new Set(custom.map(certificateKeyOf))])}.`,
      'Name one of those. For a certificate, first give its route tls: custom.',
    );
  }
  const faultOf = (fields: Fields): string | undefined => {
    const fault = routes
      .map(({ host }) => certificateFor(host, fields, Date.now()))
      .find((it) => typeof it === 'string');
    return fault && `The certificate ${fault}.`;
  };
  return { key, fieldNames: ['certificate', 'key'], faultOf };
}

/** Stores fields that are fit for use, as the key's next version unless it holds them already. */
export async function putSecret(
  store: SecretStore,
  access: PutAccess,
  slot: Slot,
  fields: Fields,
): Promise<{ version: number; changed: boolean }> {
  const fault = slot.faultOf(fields);
  if (fault) throw refusal(fault, 'Correct that, then run the same command again.');
  const { version, written } = await secretAt(store, access, slot.key).update((stored = {}) => {
    if (OWN_FIELDS.some((name) => name in stored))
      throw refusal(`${slot.key} holds one of the cluster's own secrets.`, 'Choose another key in the file.');
    return slot.fieldNames.every((name) => stored[name] === fields[name]) ? undefined : fields;
  });
  return { version, changed: written };
}
