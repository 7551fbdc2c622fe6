import { authorityOf, issueCredentials } from '../adapters/credentials/issue.js';
import { parseTalosconfig, renderTalosconfig, talosconfigFaults } from '../adapters/credentials/talosconfig.js';
import { readRotation } from '../adapters/store/rotation.js';
import { toMs } from '../domain/duration.js';
import { ProblemError } from '../domain/problems.js';
import { isOpen } from '../domain/rotation/record.js';
import type { Spec } from '../domain/spec/schema.js';
import type { Bundle } from './bundle.js';
import type { Context } from './context.js';
import type { Input } from './inputs.js';
import { type PendingWrite, readKey, textIn } from './keys.js';

/** As long as talosctl makes it. */
const LIFETIME_MS = toMs('365d');

/** Each entry completes "The talosconfig ...". */
function faultsOf(text: string, { machineCa }: Bundle): string[] {
  const talosconfig = parseTalosconfig(text);
  return typeof talosconfig === 'string'
    ? [talosconfig]
    : talosconfigFaults(talosconfig, { machineCa, acceptedCas: [] }, Date.now());
}

/**
 * Only its current context is stored: a user's own file holds the keys of other clusters too. Its endpoints are
 * the control planes that run, since the file may be that of a branch.
 */
function forThisCluster({ file }: Context, text: string, applied: Spec | undefined): string {
  const talosconfig = parseTalosconfig(text);
  if (typeof talosconfig === 'string') throw new Error('A checked talosconfig does not parse.');
  const nodes = applied?.nodes ?? file.content.nodes.map(({ role, address }) => ({ role, address: address.address }));
  const endpoints = nodes.filter(({ role }) => role === 'controlplane').map(({ address }) => address);
  return renderTalosconfig(talosconfig.context, talosconfig.credentials, endpoints);
}

function usable(context: Context, supplied: Input, bundle: Bundle): boolean {
  const faults = faultsOf(supplied.text, bundle);
  const [fatal] = faults.filter((fault) => !fault.startsWith('expired'));
  if (fatal === undefined) return faults.length === 0;
  const message = `names a talosconfig that ${fatal}. Remove the line to have one issued from the secrets bundle`;
  throw new ProblemError(context.file.problemAt({ path: supplied.field, message }, 'InvalidConfig'));
}

async function issue({ file }: Context, bundle: Bundle): Promise<string> {
  const authority = authorityOf(bundle.machineCa, bundle.values.get('certs.os.key'));
  if (!authority) {
    throw new ProblemError({
      type: 'InvalidConfig',
      message: 'In the secrets bundle, certs.os.key is not the key of certs.os.crt. Nothing was stored.',
      next: 'Supply the bundle as talosctl gen secrets wrote it, then run: firstboot prepare',
    });
  }
  const request = { roles: ['os:admin'], ttlMs: LIFETIME_MS, now: Date.now() };
  return renderTalosconfig(file.access.cluster, await issueCredentials(authority, request));
}

/** The stored talosconfig stays while it is valid, even beside a supplied one: renewal may have replaced that. */
export async function planTalosconfig(
  context: Context,
  supplied: Input | undefined,
  bundle: Bundle,
  applied: Spec | undefined,
): Promise<PendingWrite | undefined> {
  const { file, warnings } = context;
  const key = file.access.talosconfigKey;
  // The bundle has the new CA before the nodes do.
  if (isOpen(await readRotation(context.store, file.access))) return undefined;
  const offered = supplied && usable(context, supplied, bundle) ? supplied.text : undefined;
  const over = await readKey(context, key);
  if (over.state !== 'absent') {
    const stored = textIn(over, 'talosconfig', 'config');
    const [fault] = stored === undefined ? ['was deleted or empty'] : faultsOf(stored, bundle);
    if (fault === undefined) return undefined;
    warnings.add(`The stored talosconfig ${fault}, so it gets replaced.`);
  }
  if (supplied && !offered)
    warnings.add(`The talosconfig that ${file.path} names has expired, so a new one was issued.`);
  const talosconfig = forThisCluster(context, offered ?? (await issue(context, bundle)), applied);
  return { what: 'talosconfig', key, fields: { talosconfig }, over: over.version };
}
