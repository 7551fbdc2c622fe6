import { once } from 'node:events';
import { createServer } from 'node:http';
import { ProblemError } from '../domain/problems.js';
import { errorCode } from './error-code.js';
import type { Metrics } from './metrics.js';

export interface Monitored {
  metrics: Metrics;
  /** Resolves with why the worker cannot take work now, or with undefined if it can. */
  whyNotReady(): Promise<string | undefined>;
}

interface Reply {
  status: number;
  body: string;
  type?: string;
}

const LISTEN_FAULTS: Record<string, string> = {
  EADDRINUSE: 'another program listens there',
  EADDRNOTAVAIL: 'this machine does not have that address',
  EACCES: 'this user may not listen on that port',
  ENOTFOUND: 'that host is not known',
};

function refusal(fault: string): ProblemError {
  const next = 'Set it to a free host:port, such as 127.0.0.1:9464, or unset it.';
  return new ProblemError({ type: 'InvalidSpec', message: `FIRSTBOOT_METRICS_ADDRESS ${fault}.`, next });
}

/** An empty host means every address. */
function parseAddress(address: string): { host: string | undefined; port: number } {
  const [, bracketed, plain, digits] = /^(?:\[([^\]]+)\]|([^:/\s]*)):(\d{1,5})$/.exec(address) ?? [];
  const port = Number(digits);
  if (!(port >= 1 && port <= 65_535)) throw refusal('must be host:port, with a port from 1 to 65535');
  return { host: bracketed ?? (plain || undefined), port };
}

async function replyTo(method: string | undefined, path: string | undefined, worker: Monitored): Promise<Reply> {
  if (method !== 'GET' && method !== 'HEAD') return { status: 405, body: 'Only GET is served.\n' };
  const { registry } = worker.metrics;
  switch (path) {
    case '/metrics':
      return { status: 200, body: await registry.metrics(), type: registry.contentType };
    case '/healthz':
      return { status: 200, body: 'ok\n' };
    case '/readyz': {
      const why = await worker.whyNotReady();
      return why === undefined ? { status: 200, body: 'ok\n' } : { status: 503, body: `${why}\n` };
    }
    default:
      return { status: 404, body: 'There are /metrics, /healthz and /readyz.\n' };
  }
}

/** Serves /metrics, /healthz and /readyz, if there is an address to serve them on. */
export async function serveMonitoring(
  address: string | undefined,
  worker: Monitored,
): Promise<{ close(): Promise<void> } | undefined> {
  const wanted = address?.trim();
  if (!wanted) return undefined;
  const where = parseAddress(wanted);
  const server = createServer((request, response) => {
    void replyTo(request.method, request.url?.split('?')[0], worker)
      .catch((): Reply => ({ status: 500, body: 'The worker could not answer.\n' }))
      .then(({ status, body, type = 'text/plain; charset=utf-8' }) =>
        response.writeHead(status, { 'content-type': type }).end(body),
      );
  });
  try {
    await once(server.listen(where), 'listening');
  } catch (error) {
    const code = errorCode(error) ?? 'unknown';
    throw refusal(`is ${wanted}, but ${LISTEN_FAULTS[code] ?? `listening there failed (${code})`}`);
  }
  return {
    async close() {
      const closed = once(server.close(), 'close');
      server.closeAllConnections();
      await closed;
    },
  };
}
