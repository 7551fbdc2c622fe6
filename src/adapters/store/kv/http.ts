import PQueue from 'p-queue';
import type { Agent } from 'undici';
import { z } from 'zod';
import { ProblemError } from '../../../domain/problems.js';
import { errorCode } from '../../error-code.js';
import { misconfigured, unavailable } from '../problems.js';
import { isExposed, type KvSettings } from './settings.js';

export interface Call {
  /** Under /v1/, already escaped. */
  path: string;
  /** With a body the call is a POST. */
  body?: unknown;
  method?: 'DELETE';
}

/** A server or a proxy may echo the request in its errors, so they are matched and never shown. */
export interface Answer {
  status: number;
  body: unknown;
  errors: string[] | undefined;
}

const CALLS_AT_ONCE = 32;
const MOST_REDIRECTS = 4;
const UNTRUSTED = /CERT|UNABLE_TO_VERIFY|UNABLE_TO_GET_ISSUER|ERR_SSL_(WRONG_VERSION_NUMBER|PACKET_LENGTH)/;
const withErrors = z.object({ errors: z.array(z.string()) });

export function says(answer: Answer, pattern: RegExp): boolean {
  return answer.errors?.some((error) => pattern.test(error)) ?? false;
}

export function urlPath(parts: readonly string[]): string {
  return parts.map(encodeURIComponent).join('/');
}

function parseAnswer(status: number, text: string): Answer {
  try {
    const body: unknown = JSON.parse(text);
    return { status, body, errors: withErrors.safeParse(body).data?.errors };
  } catch {
    return { status, body: undefined, errors: undefined };
  }
}

/** Sends calls to the server, and throws for every answer that is about the server and not about the call. */
export class KvHttp {
  readonly #settings: KvSettings;
  #agent: Agent | undefined;
  readonly #queue = new PQueue({ concurrency: CALLS_AT_ONCE });
  /** How a message starts. */
  readonly store: string;

  constructor(settings: KvSettings) {
    this.#settings = settings;
    this.store = `The store at ${settings.address}${settings.namespace ? ` (namespace ${settings.namespace})` : ''}`;
  }

  async send(call: Call, token?: string): Promise<Answer> {
    // The limit includes the time in the queue, so a thousand calls to a silent server all end together.
    const signal = AbortSignal.timeout(this.#settings.callLimitMs);
    const answer = await this.#queue
      .add(() => this.#follow(call, token, signal), { signal, throwOnTimeout: true })
      .catch((error: unknown) => {
        throw this.#unreached(error, signal);
      });
    this.#requireService(answer);
    return answer;
  }

  async close(): Promise<void> {
    await this.#queue.onIdle();
    await this.#agent?.destroy();
  }

  async #follow({ path, body, method }: Call, token: string | undefined, signal: AbortSignal): Promise<Answer> {
    const { address, namespace, family, tls, allowHttp } = this.#settings;
    // undici takes a tenth of a second to load, which a command on the file store is spared.
    const { default: undici } = await import('undici');
    this.#agent ??= new undici.Agent({ connect: tls, connections: CALLS_AT_ONCE });
    let url = new URL(`${address}/v1/${path}`);
    for (let hop = 0; hop <= MOST_REDIRECTS; hop++) {
      const response = await undici.request(url, {
        dispatcher: this.#agent,
        signal,
        method: method ?? (body === undefined ? 'GET' : 'POST'),
        body: body === undefined ? null : JSON.stringify(body),
        headers: {
          'content-type': 'application/json',
          'x-vault-request': 'true',
          'x-vault-token': token,
          'x-vault-namespace': namespace,
        },
      });
      const text = await response.body.text();
      const { location } = response.headers;
      // A standby answers 307. Other redirects come from sign-in pages and the like, which must not get the token.
      if (![307, 308].includes(response.statusCode) || typeof location !== 'string') {
        return parseAnswer(response.statusCode, text);
      }
      const target = new URL(location, url);
      if ((url.protocol === 'https:' && target.protocol !== 'https:') || (isExposed(target) && !allowHttp)) {
        throw misconfigured(
          `${this.store} redirects to ${target.origin}, which has no TLS. Nothing was sent there.`,
          `Give the active server an https api_addr, or point ${family}_ADDR at it.`,
        );
      }
      url = target;
    }
    throw unavailable(`${this.store} redirects in a circle.`, `Check each server's api_addr: ${this.#status()}`);
  }

  #status(): string {
    return `${this.#settings.family.toLowerCase()} status`;
  }

  #unreached(error: unknown, signal: AbortSignal): ProblemError {
    if (error instanceof ProblemError) return error;
    const { family, callLimitMs } = this.#settings;
    const code = signal.aborted ? `no answer in ${callLimitMs / 1000}s` : (errorCode(error) ?? 'unknown error');
    if (UNTRUSTED.test(code)) {
      return misconfigured(
        `${this.store} failed the TLS handshake (${code}).`,
        `Check the scheme and host name in ${family}_ADDR, and set ${family}_CACERT to the file of its CA.`,
      );
    }
    return unavailable(`${this.store} cannot be reached (${code}).`, `Check ${family}_ADDR, then: ${this.#status()}`);
  }

  #requireService(answer: Answer): void {
    const { family } = this.#settings;
    if (answer.status === 503 && says(answer, /sealed/i)) {
      throw unavailable(`${this.store} is sealed.`, `Unseal it: ${family.toLowerCase()} operator unseal`);
    }
    // OpenBao reports JSON that is past its limits as JSON that does not parse.
    if (answer.status === 413 || says(answer, /exceeds allowed length|too large|larger than|error parsing JSON/i)) {
      throw misconfigured(
        `${this.store} refuses a value of this size. Nothing was written.`,
        "Raise the storage's max_entry_size, or the listener's max_request_size and its limits on JSON: " +
          'max_json_string_value_length on Vault, max_request_json_memory and max_request_json_strings on OpenBao.',
      );
    }
    const busy = [408, 412, 429, 472, 473].includes(answer.status) || says(answer, /upgrading from non-versioned/i);
    if (busy || answer.status >= 500) {
      throw unavailable(`${this.store} cannot serve (HTTP ${answer.status}).`, `See its log, and: ${this.#status()}`);
    }
    if (answer.body === undefined && answer.status !== 204) {
      throw misconfigured(
        `${this.store} answers HTTP ${answer.status}, and not in JSON as OpenBao and Vault do.`,
        `Check the scheme, host and port in ${family}_ADDR.`,
      );
    }
  }
}
