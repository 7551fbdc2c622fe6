// What `kubeconfig` and `talosconfig` do before they hand out a stored credential.
import type { X509Certificate } from 'node:crypto';
import { expiryOf } from '../adapters/credentials/expiry.js';
import type { IssueRequest } from '../credentials/issue.js';
import { toMs } from '../domain/duration.js';
import { ProblemError } from '../domain/problems.js';
import { shellWord } from '../domain/shell-word.js';
import { type Renewable, renewAt } from '../domain/verify/lifetimes.js';
import { type Call, type Session, UsageError } from './session/call.js';
import { troublesOf } from './session/failure.js';
import { identity } from './session/identity.js';
import { useStore } from './session/store.js';
import { type Source, specOfSource } from './session/target.js';

/** Whoever asks for a credential that still works may need it to mend the cluster that cannot renew it. */
const PATIENCE_MS = toMs('20s');

/** Reads a credential, and renews it first if it is due. It never returns one that has expired. */
export async function freshCredential<Stored>(
  session: Session,
  source: Source,
  name: Renewable,
  read: () => Promise<Stored>,
  certificateOf: (stored: Stored) => X509Certificate,
): Promise<Stored> {
  const expiry = (it: Stored): ReturnType<typeof expiryOf> => expiryOf(name, certificateOf(it));
  const isDue = (it: Stored): boolean => Date.now() >= renewAt(expiry(it));
  const hasExpired = (it: Stored): boolean => Date.now() >= Date.parse(expiry(it).notAfter);
  const before = await read();
  if (!isDue(before)) return before;

  session.out.note(`The stored ${name} is due, so it is renewed first.`);
  const { renewStored } = await import('./renew.js');
  const reasons = await renewStored(session, source, hasExpired(before) ? undefined : PATIENCE_MS).then(
    () => [],
    (error: unknown) => {
      session.signal.throwIfAborted();
      return troublesOf(error).map(({ message }) => message);
    },
  );
  const stored = await read();
  if (!isDue(stored)) return stored;
  const { notAfter } = expiry(stored);
  const file = shellWord(source.path);
  if (!hasExpired(stored)) {
    session.out.warn(
      `This ${name} could not be renewed now, and works until ${notAfter}. See why with: firstboot renew ${file}`,
    );
    return stored;
  }
  const meanwhile = `For a talosconfig that needs no node, run: firstboot talosconfig ${file} --role os:admin`;
  throw new ProblemError({
    type: 'RenewalFailed',
    message: [
      `The stored ${name} expired at ${notAfter} and could not be renewed, so nothing was printed or written.`,
      ...reasons,
    ].join(' '),
    next: `See what is wrong with: firstboot verify ${file}. ${meanwhile}`,
  });
}

/** For a credential that is signed now, in place of the stored one. */
export async function issueRequest(call: Call<{ ttl?: string }>, source: Source): Promise<IssueRequest> {
  const ttlMs = toMs(call.options.ttl ?? '1h');
  if (Number.isNaN(ttlMs))
    throw new UsageError('--ttl must be a duration with a unit.', 'For example: --ttl 30m, --ttl 8h or --ttl 7d');
  return { store: useStore(call), spec: await specOfSource(call, source), ttlMs, by: identity() };
}
