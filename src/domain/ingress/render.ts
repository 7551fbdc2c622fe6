// The entries that one route needs in Caddy's config.
import { toMs } from '../duration.js';
import type { Ingress } from '../spec/ingress.js';
import { entry, type Json } from './entries.js';
import { isWildcard, portOf } from './names.js';
import type { Certificate, Published } from './plan.js';

/**
 * `except` are hosts under a wildcard that are not its to serve. A double negation matches the same requests as a plain
 * host matcher, but automatic HTTPS does not look inside it.
 */
export function matcher(host: string, except: readonly string[], hidden: boolean): Json {
  const not = except.length > 0 ? [{ host: except }] : [];
  if (hidden) return { protocol: 'http', not: [{ not: [{ host: [host] }] }, ...not] };
  return { host: [host], ...(not.length > 0 && { not }) };
}

/** Whose routes they are, and what the Caddy that gets them can do. */
export interface Publisher {
  cluster: string;
  ingress: Ingress;
  /** Whether Caddy can keep a WebSocket open past a load. One that cannot refuses the setting. */
  keepsStreams: boolean;
}

export function proxyRoute(publisher: Publisher, { route, upstreams }: Published, match: Json): Json {
  const { cluster, ingress, keepsStreams } = publisher;
  const active = route.healthPath !== undefined && {
    uri: route.healthPath,
    interval: `${toMs(ingress.healthInterval)}ms`,
    timeout: '5s',
    ...(!isWildcard(route.host) && { headers: { Host: [route.host] } }),
  };
  const proxy = {
    handler: 'reverse_proxy',
    upstreams: upstreams.map((dial) => ({ dial })),
    load_balancing: {
      selection_policy: { policy: 'round_robin' },
      // A try_duration brings a pause between tries, and a load ends each request that comes to one with a 502.
      retries: 10,
      // Matches nothing, so only a failed dial is tried again: a request that breaks one node must not break them all.
      retry_match: [{ not: [{}] }],
    },
    health_checks: { passive: { fail_duration: '10s', max_fails: 3 }, ...(active && { active }) },
    ...(keepsStreams && { stream_close_delay: '1h' }),
  };
  return entry(cluster, 'route', route.host, { match: [match], handle: [proxy], terminal: true });
}

/** Caddy answers a host that has no route with an empty 200, which a client takes for success. */
export function withheldRoute(cluster: string, kind: 'withheld' | 'withheld-tls', host: string, match: Json): Json {
  const unavailable = { handler: 'static_response', status_code: 503 };
  return entry(cluster, kind, host, { match: [match], handle: [unavailable], terminal: true });
}

/** `port` is left out for the standard one. */
export function redirectRoute(cluster: string, host: string, match: Json, port: number | undefined): Json {
  const location = `https://{http.request.host}${port === undefined ? '' : `:${port}`}{http.request.uri}`;
  const redirect = { handler: 'static_response', status_code: 308, headers: { Location: [location] } };
  return entry(cluster, 'redirect', host, { match: [match], handle: [redirect], terminal: true });
}

/** It has no cluster's name in it, since Caddy keeps one copy of a certificate that two clusters load. */
const tagFor = ({ fingerprint }: Certificate): string => `firstboot-${fingerprint}`;

export function connectionPolicy(cluster: string, { route: { host }, certificate }: Published): Json {
  const match = { sni: [host] };
  if (!certificate) return entry(cluster, 'managed', host, { match });
  return entry(cluster, 'custom', host, { match, certificate_selection: { any_tag: [tagFor(certificate)] } });
}

export function loadedCertificate(cluster: string, certificate: Certificate): Json {
  const { chain, key, fingerprint } = certificate;
  return entry(cluster, 'certificate', fingerprint, { certificate: chain, key, tags: [tagFor(certificate)] });
}

export function automationPolicy(cluster: string, ingress: Ingress, { route }: Published): Json {
  const acme = {
    module: 'acme',
    ...(ingress.acmeEmail && { email: ingress.acmeEmail }),
    challenges: {
      http: { alternate_port: portOf(ingress.httpListen) },
      'tls-alpn': { alternate_port: portOf(ingress.httpsListen) },
    },
  };
  return entry(cluster, 'issuer', route.host, {
    subjects: [route.host],
    issuers: [route.tls === 'internal' ? { module: 'internal' } : acme],
  });
}
