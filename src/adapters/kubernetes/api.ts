import { createSecureContext } from 'node:tls';
import { Agent, type Dispatcher, request } from 'undici';
import { withStandardLabel } from '../credentials/certificates.js';
import type { Kubeconfig } from '../credentials/kubeconfig.js';
import { errorCode } from '../error-code.js';

export type KubernetesAnswer<T> =
  | { ok: true; value: T }
  /** `reason` is safe to show. `body` is the server's Status, which can quote what was sent. */
  | { ok: false; reason: string; status?: number; body?: unknown };

export interface KubernetesRequest {
  method?: Dispatcher.HttpMethod;
  /** Sent as JSON, exactly as given. A Buffer is sent as it is. */
  body?: unknown;
  contentType?: string;
}

export interface KubernetesApi {
  /** Throws only the signal's reason. A body that is not JSON comes back as text. */
  request(path: string, options?: KubernetesRequest): Promise<KubernetesAnswer<unknown>>;
  close(): Promise<void>;
}

export interface KubernetesCall {
  timeoutMs: number;
  signal?: AbortSignal | undefined;
}

function decode(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

function transportReason(error: unknown): string {
  const code = errorCode(error) ?? '';
  if (code === 'ECONNREFUSED') return 'connection refused';
  return /^[A-Z][A-Z_0-9]+$/.test(code) ? `the connection failed (${code})` : 'no answer';
}

export function connectKubernetes(kubeconfig: Kubeconfig, call: KubernetesCall): KubernetesApi {
  const { ca, crt: cert, key, server } = kubeconfig;
  const dispatcher = new Agent({
    connections: 8,
    connect: {
      secureContext: createSecureContext({ ca, cert, key: withStandardLabel(key) }),
      rejectUnauthorized: true,
      timeout: call.timeoutMs,
    },
  });
  return {
    async request(path, { method = 'GET', body, contentType = 'application/json' } = {}) {
      call.signal?.throwIfAborted();
      const controller = new AbortController();
      const abort = (): void => controller.abort();
      const timer = setTimeout(abort, call.timeoutMs);
      call.signal?.addEventListener('abort', abort);
      try {
        const response = await request(server.replace(/\/+$/, '') + path, {
          dispatcher,
          method,
          signal: controller.signal,
          headers: { accept: 'application/json', 'user-agent': 'firstboot', 'content-type': contentType },
          body: body === undefined ? null : Buffer.isBuffer(body) ? body : JSON.stringify(body),
        });
        const value = decode(await response.body.text());
        const status = response.statusCode;
        return status < 300 ? { ok: true, value } : { ok: false, reason: `HTTP ${status}`, status, body: value };
      } catch (error) {
        call.signal?.throwIfAborted();
        return { ok: false, reason: transportReason(error) };
      } finally {
        clearTimeout(timer);
        call.signal?.removeEventListener('abort', abort);
      }
    },
    close: () => dispatcher.destroy(),
  };
}
