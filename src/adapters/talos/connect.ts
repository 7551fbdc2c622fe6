import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { connect as connectTcp } from 'node:net';
import {
  connect as connectTls,
  type ConnectionOptions,
  createSecureContext,
  type SecureContext,
  type TLSSocket,
} from 'node:tls';
import { canonicalAddress } from '../../domain/address.js';
import { withStandardLabel } from '../credentials/certificates.js';
import { errorCode } from '../error-code.js';
import { fault } from './faults.js';
import type { Answer, Fault, FaultKind, ServerCertificate, TalosCredentials, Target } from './port.js';

export const TALOS_PORT = 50_000;

const ERROR_CODES: [RegExp, FaultKind][] = [
  [/^ECONNREFUSED$/, 'refused'],
  [/^(ETIMEDOUT|EHOSTUNREACH|ENETUNREACH|EHOSTDOWN|EADDRNOTAVAIL)$/, 'silent'],
  [/^UNABLE_TO_(VERIFY|GET_ISSUER)|SELF_SIGNED|^CERT_SIGNATURE_FAILURE$/, 'unknown-authority'],
  [/^ERR_TLS_CERT_ALTNAME_INVALID$/, 'wrong-name'],
  [/^CERT_(HAS_EXPIRED|NOT_YET_VALID)$/, 'server-certificate-dates'],
  [/ALERT_CERTIFICATE_REQUIRED$/, 'certificate-required'],
  [/ALERT_(BAD_CERTIFICATE|CERTIFICATE_\w+|UNKNOWN_CA|UNSUPPORTED_CERTIFICATE|DECRYPT_ERROR)$/, 'client-rejected'],
];

function faultOfError(error: unknown): Fault {
  const code = errorCode(error) ?? '';
  return fault(ERROR_CODES.find(([pattern]) => pattern.test(code))?.[1] ?? 'dropped');
}

const NO_CREDENTIALS = createSecureContext({ ca: [] });
const contexts = new WeakMap<TalosCredentials, SecureContext>();

/** Making one costs as much as a handshake. */
function contextOf(credentials: TalosCredentials): SecureContext {
  const { ca, crt: cert, key } = credentials;
  const context = contexts.get(credentials) ?? createSecureContext({ ca, cert, key: withStandardLabel(key) });
  contexts.set(credentials, context);
  return context;
}

/** Node escapes a comma within a name. Parsing the certificate once more would cost a seventh of a connection. */
function addressesIn(alternativeNames: string): string[] {
  return alternativeNames
    .split(', ')
    .flatMap((name) => canonicalAddress(/^IP Address:(.*)/.exec(name)?.[1] ?? '') ?? []);
}

function trust({ address, credentials }: Target): ConnectionOptions {
  // A machine in maintenance mode has a throwaway CA. It is sent nothing secret before its fingerprint is pinned.
  if (!credentials) return { secureContext: NO_CREDENTIALS, rejectUnauthorized: false };
  return {
    secureContext: contextOf(credentials),
    rejectUnauthorized: true,
    checkServerIdentity: (_host, { subjectaltname = '' }) =>
      addressesIn(subjectaltname).includes(canonicalAddress(address) ?? address)
        ? undefined
        : Object.assign(new Error('Wrong name.'), { code: 'ERR_TLS_CERT_ALTNAME_INVALID' }),
  };
}

/** The authority key identifier extension up to its 20 bytes. Node has no accessor for it. */
const AUTHORITY_KEY_ID = /^(?:..)*?0603551d23041830168014(.{40})/;

export function certificateOf(socket: TLSSocket): ServerCertificate | undefined {
  const certificate = socket.getPeerX509Certificate();
  if (!certificate) return undefined;
  const publicKey = certificate.publicKey.export({ type: 'spki', format: 'der' });
  return {
    fingerprint: createHash('sha256').update(publicKey).digest('base64'),
    issuer: AUTHORITY_KEY_ID.exec(certificate.raw.toString('hex'))?.[1],
    notBefore: Date.parse(certificate.validFrom),
  };
}

async function connected<T>(
  target: Target,
  use: (socket: TLSSocket) => Promise<Answer<T>>,
  afterwards: 'close' | 'keep',
): Promise<Answer<T>> {
  target.signal?.throwIfAborted();
  const tcp = connectTcp({ host: target.address, port: TALOS_PORT, noDelay: true });
  let tls: TLSSocket | undefined;
  let end: (answer: Fault) => void = () => {};
  const ended = new Promise<Fault>((resolve) => (end = resolve));
  const interrupt = (): void => end(fault('interrupted'));
  const timer = setTimeout(() => end(fault('silent')), target.timeoutMs);
  target.signal?.addEventListener('abort', interrupt);
  tcp.on('error', (error) => end(faultOfError(error)));

  async function talk(): Promise<Answer<T>> {
    await once(tcp, 'connect');
    tls = connectTls({ socket: tcp, ALPNProtocols: ['h2'], ...trust(target) });
    tls.on('error', (error) => end(faultOfError(error))).on('close', () => end(fault('dropped')));
    await once(tls, 'secureConnect');
    // The handshake has proved that the server holds this certificate's key, whoever signed it.
    const { certFingerprint } = target;
    if (certFingerprint !== undefined && certificateOf(tls)?.fingerprint !== certFingerprint)
      return fault('fingerprint-mismatch');
    // In TLS 1.3 the server judges the client after the handshake. Waiting for its first bytes before writing any
    // gets its verdict as an alert, where a write would often get a reset that says nothing.
    await once(tls, 'readable');
    return tls.readableLength > 0 ? use(tls) : fault('dropped');
  }

  let kept = false;
  try {
    const answer = await Promise.race([talk().catch(faultOfError), ended]);
    target.signal?.throwIfAborted();
    kept = afterwards === 'keep' && answer.ok;
    return answer;
  } finally {
    clearTimeout(timer);
    target.signal?.removeEventListener('abort', interrupt);
    if (!kept) (tls ?? tcp).destroy();
  }
}

/** Opens TLS to a node's API for the length of `use`, within the target's time limit. */
export function withConnection<T>(target: Target, use: (socket: TLSSocket) => Promise<Answer<T>>): Promise<Answer<T>> {
  return connected(target, use, 'close');
}

/** Opens TLS to a node's API within the target's time limit. The caller destroys the socket. */
export function openConnection(target: Target): Promise<Answer<TLSSocket>> {
  return connected(target, (socket) => Promise.resolve({ ok: true, value: socket }), 'keep');
}
