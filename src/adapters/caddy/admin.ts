import { Agent, request } from 'undici';
import { isMap, textAt } from '../../domain/config/tree.js';
import { errorCode } from '../error-code.js';

export interface CaddyCall {
  timeoutMs: number;
  signal?: AbortSignal | undefined;
}

/** `reason` is safe to show. Asking again does not help where Caddy has `denied` the call or is `unsupported`. */
export interface CaddyFault {
  ok: false;
  reason: string;
  denied?: boolean;
  unsupported?: boolean;
}

/** A config holds private keys. */
export type CaddyRead = { ok: true; config: Record<string, unknown>; etag: string } | CaddyFault;

export type CaddyLoad =
  | { state: 'loaded' }
  /** The config is no longer the one that was read. */
  | { state: 'conflict' }
  | { state: 'refused'; reason: string }
  /** It may or may not have been loaded. */
  | { state: 'unknown'; reason: string };

interface Answer {
  status: number;
  body: unknown;
  etag: unknown;
}

interface Request {
  path: string;
  headers?: Record<string, string>;
  /** With a body the request is a POST. */
  body?: string;
}

const MOST_REASON_LENGTH = 600;
const MOST_READS = 3;
const DROPPED = 'the connection was closed before the answer';
const STREAM_PROBE = ':1 {\n\treverse_proxy :2 {\n\t\tstream_close_delay 1h\n\t}\n}\n';

function decode(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** Text in place of an answer says why there is none. */
async function send(
  adminUrl: string,
  call: CaddyCall,
  { path, headers, body: sent }: Request,
): Promise<Answer | string> {
  call.signal?.throwIfAborted();
  // Caddy restarts its admin server with every load, so a connection is never used twice.
  const dispatcher = new Agent({ connect: { timeout: call.timeoutMs } });
  const end = (): void => void dispatcher.destroy();
  const timer = setTimeout(end, call.timeoutMs);
  call.signal?.addEventListener('abort', end);
  try {
    const response = await request(adminUrl + path, {
      dispatcher,
      method: sent === undefined ? 'GET' : 'POST',
      headers: { origin: new URL(adminUrl).origin, ...headers },
      body: sent ?? null,
    });
    const body = decode(await response.body.text());
    // Older versions send the Etag as a trailer.
    return { status: response.statusCode, body, etag: response.headers['etag'] ?? response.trailers['etag'] };
  } catch (error) {
    call.signal?.throwIfAborted();
    const code = errorCode(error) ?? '';
    if (code === 'ECONNREFUSED') return 'connection refused';
    if (['ECONNRESET', 'EPIPE', 'UND_ERR_SOCKET'].includes(code)) return DROPPED;
    return code !== 'UND_ERR_DESTROYED' && /^[A-Z][A-Z_0-9]+$/.test(code)
      ? `the connection failed (${code})`
      : 'no answer';
  } finally {
    clearTimeout(timer);
    call.signal?.removeEventListener('abort', end);
    await dispatcher.destroy();
  }
}

/** For a request that changes nothing. Anyone's load can drop the connections that the admin server has just then. */
async function ask(adminUrl: string, call: CaddyCall, question: Request): Promise<Answer | string> {
  for (let reads = 1; ; reads++) {
    const answer = await send(adminUrl, call, question);
    if (answer !== DROPPED || reads === MOST_READS) return answer;
  }
}

/** Caddy's errors can quote the config, so PEM and whatever could be a line of it is cut out. */
function reasonOf({ status, body }: Answer): string {
  const error = textAt(body, 'error')
    ?.replace(/-----BEGIN[\s\S]*?(-----END[A-Z ]*-----|$)/g, '[removed]')
    .replace(/[A-Za-z0-9+/=]{40,}/g, '[removed]')
    .replace(/[\s\p{Cc}]+/gu, ' ');
  if (error === undefined) return `HTTP ${status}`;
  // The cause comes last, after each module that it passed through.
  return error.length > MOST_REASON_LENGTH ? `...${error.slice(-MOST_REASON_LENGTH)}` : error;
}

/** The whole config, which is `{}` for a Caddy that has none. */
export async function readCaddy(adminUrl: string, call: CaddyCall): Promise<CaddyRead> {
  const answer = await ask(adminUrl, call, { path: '/config/' });
  if (typeof answer === 'string') return { ok: false, reason: answer };
  const { status, body, etag } = answer;
  if (status !== 200) return { ok: false, reason: reasonOf(answer), denied: status === 401 || status === 403 };
  if (typeof etag !== 'string' || !/^"\/config\/ \w+"$/.test(etag) || !(body === null || isMap(body))) {
    return {
      ok: false,
      reason: "it does not answer as Caddy's admin API does from version 2.6, with a config and its Etag",
      unsupported: true,
    };
  }
  return { ok: true, config: body ?? {}, etag };
}

/**
 * Whether Caddy knows `stream_close_delay`, as it does from 2.7. The API gives no version, but `/adapt` parses a config
 * without loading it. 2.6 closes every stream at a load, and can keep a listener of a config that it has refused.
 */
export async function askKeepsStreams(
  adminUrl: string,
  call: CaddyCall,
): Promise<{ ok: true; keepsStreams: boolean } | CaddyFault> {
  const headers = { 'content-type': 'text/caddyfile' };
  const answer = await ask(adminUrl, call, { path: '/adapt', headers, body: STREAM_PROBE });
  if (typeof answer === 'string') return { ok: false, reason: answer };
  if (answer.status >= 500) return { ok: false, reason: reasonOf(answer) };
  if (textAt(answer.body, 'error')?.includes('unrecognized subdirective stream_close_delay'))
    return { ok: false, reason: 'it is Caddy 2.6', unsupported: true };
  // A build without the Caddyfile adapter, or a proxy that keeps /adapt closed, does not say.
  return { ok: true, keepsStreams: answer.status === 200 };
}

/** Replaces the whole config in one step, if it is still the one with this Etag. `/load` has no such condition. */
export async function loadCaddy(adminUrl: string, config: object, etag: string, call: CaddyCall): Promise<CaddyLoad> {
  const headers = { 'content-type': 'application/json', 'if-match': etag };
  const answer = await send(adminUrl, call, { path: '/config/', headers, body: JSON.stringify(config) });
  if (typeof answer === 'string') return { state: 'unknown', reason: answer };
  if (answer.status === 200) return { state: 'loaded' };
  if (answer.status === 412) return { state: 'conflict' };
  // A server error without Caddy's own body comes from a proxy in front of it.
  const refused = answer.status < 500 || textAt(answer.body, 'error') !== undefined;
  return { state: refused ? 'refused' : 'unknown', reason: reasonOf(answer) };
}
