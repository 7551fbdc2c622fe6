// A webhook's URL is a secret, so nothing here passes on a part of it, or an error that could quote it.
import { Agent, type Dispatcher, EnvHttpProxyAgent, request } from 'undici';
import { errorCode } from './error-code.js';
import { sleep } from './time.js';

export type Delivery = { delivered: true } | { delivered: false; reason: string };

const CALL_LIMIT_MS = 5000;
const PAUSES_MS = [500, 1500];

/** Undefined unless the text is an http or https URL. */
export function parseWebhookUrl(text: string): URL | undefined {
  const url = URL.canParse(text.trim()) ? new URL(text.trim()) : undefined;
  return url && ['http:', 'https:'].includes(url.protocol) ? url : undefined;
}

function loginOf({ username, password }: URL): Record<string, string> {
  if (!username && !password) return {};
  const bytes = `${username}:${password}`.replace(/%([0-9a-f]{2})/gi, (_, hex: string) =>
    String.fromCharCode(Number.parseInt(hex, 16)),
  );
  return { authorization: `Basic ${Buffer.from(bytes, 'latin1').toString('base64')}` };
}

/** The answer's status, or why there is none. A redirect is not followed: it could lead anywhere. */
async function post(url: URL, body: string, signal: AbortSignal): Promise<number | string> {
  let dispatcher: Dispatcher | undefined;
  const end = (): void => void dispatcher?.destroy();
  const timer = setTimeout(end, CALL_LIMIT_MS);
  try {
    // A proxy would read the URL of a plain http request. One for https goes through a tunnel.
    dispatcher = url.protocol === 'https:' ? new EnvHttpProxyAgent({ httpProxy: '' }) : new Agent();
    const headers = { 'content-type': 'application/json', 'user-agent': 'firstboot', ...loginOf(url) };
    const response = await request(url.origin + url.pathname + url.search, {
      dispatcher,
      method: 'POST',
      headers,
      body,
      signal,
    });
    response.body.on('error', () => {});
    return response.statusCode;
  } catch (error) {
    const code = errorCode(error) ?? '';
    return /^(?!UND_ERR_DESTROYED)[A-Z][A-Z_0-9]+$/.test(code) ? `the connection failed (${code})` : 'no answer';
  } finally {
    clearTimeout(timer);
    end();
  }
}

/** Posts JSON, up to three times while another try could help. It never throws. */
export async function postWebhook(url: URL, message: unknown, signal: AbortSignal): Promise<Delivery> {
  for (let tries = 0; ; tries += 1) {
    const answer = await post(url, JSON.stringify(message), signal);
    if (typeof answer === 'number' && answer >= 200 && answer < 300) return { delivered: true };
    const passing = typeof answer === 'string' || answer >= 500 || answer === 408 || answer === 429;
    const pause = PAUSES_MS[tries];
    if (passing && pause !== undefined) await sleep(pause, signal).catch(() => {});
    if (!passing || pause === undefined || signal.aborted) {
      return { delivered: false, reason: typeof answer === 'string' ? answer : `HTTP ${answer}` };
    }
  }
}
