// Caddy's config with one cluster's routes as planned, and all else as it is.
import { listAt } from '../config/tree.js';
import type { IngressRoute } from '../spec/ingress.js';
import { editList, hostsOf, idOf, type Json, sharedId, tagOf, textsAt, withEntries } from './entries.js';
import { covers, isWildcard, portOf } from './names.js';
import type { PlannedRoute, Published } from './plan.js';
import {
  automationPolicy,
  connectionPolicy,
  loadedCertificate,
  matcher,
  proxyRoute,
  type Publisher,
  redirectRoute,
  withheldRoute,
} from './render.js';
import { findServer, hostsTurnTlsOn, removeServer, serverFor, serversOf, standardPort } from './servers.js';

export const POLICIES = 'apps.tls.automation.policies';
export const CERTIFICATES = 'apps.tls.certificates.load_pem';
export const AUTOMATED = 'apps.tls.certificates.automate';
export const CONNECTIONS = 'tls_connection_policies';

interface Merge extends Publisher {
  /** A copy, which is edited in place. */
  config: Json;
}

/** The operator's automation policy for a host, if there is one. */
function operatorPolicy(config: Json, host: string): 'exact' | 'wider' | undefined {
  const subjects = listAt(config, POLICIES)
    .filter((policy) => !tagOf(policy))
    .map(hostsOf);
  if (subjects.some((names) => names.includes(host))) return 'exact';
  return subjects.some((names) => names.length === 0 || names.some((name) => covers(name, host))) ? 'wider' : undefined;
}

/** Who else has a host in this Caddy. */
function rivalFor({ config, cluster, ingress }: Merge, host: string): string | undefined {
  const routes = [ingress.httpListen, ingress.httpsListen].flatMap((listen) =>
    listAt(findServer(config, listen), 'routes'),
  );
  const policies = listAt(config, POLICIES).filter(tagOf);
  const rival = [...routes, ...policies].find(
    (item) => tagOf(item)?.cluster !== cluster && hostsOf(item).includes(host),
  );
  const owner = tagOf(rival)?.cluster;
  if (owner) return `the cluster ${owner}`;
  return rival ? 'a site of its own' : undefined;
}

/** Why a route cannot go into this Caddy. */
function obstacle(merge: Merge, { host, tls }: IngressRoute): string | undefined {
  const rival = rivalFor(merge, host);
  if (rival) return `Caddy already serves that host for ${rival}`;
  const policy = operatorPolicy(merge.config, host);
  if (tls === 'internal' && policy === 'exact')
    return "Caddy's own config chooses that host's issuer: use tls: auto to follow it";
  if (tls === 'auto' && isWildcard(host) && !policy) {
    return 'a wildcard certificate needs a DNS challenge: give Caddy an automation policy for that host, or use tls: custom or internal';
  }
  return undefined;
}

/** Without policies a server takes any TLS client, and with some only those that match, so ours bring a fallback. */
function editConnections(server: Json, name: string, cluster: string, wanted: Json[]): void {
  const fallback = { '@id': sharedId(`fallback:${name}`) };
  editList(server, CONNECTIONS, (list) => {
    const policies = withEntries(list.length === 0 ? [fallback] : list, cluster, wanted);
    return policies.length === 1 && idOf(policies[0]) === fallback['@id'] ? [] : policies;
  });
}

function editServers(merge: Merge, published: Published[], withheld: IngressRoute[]): void {
  const { config, cluster, ingress } = merge;
  const secure = published.filter(({ route }) => route.tls !== 'off');
  const http = published.length + withheld.length > 0 ? serverFor(config, 'http', ingress.httpListen) : undefined;
  const https = secure.length > 0 ? serverFor(config, 'https', ingress.httpsListen) : undefined;
  const operators = serversOf(config).flatMap(([, server]) =>
    listAt(server, 'routes')
      .filter((route) => !tagOf(route))
      .flatMap(hostsOf),
  );
  // A host that is withheld, or that is served on the other port only, must not fall to a wildcard's upstreams.
  const named = [...new Set([...ingress.routes.map(({ host }) => host), ...operators])].sort();
  const match = (host: string, hidden: boolean): Json =>
    matcher(
      host,
      named.filter((name) => covers(host, name)),
      hidden,
    );
  const port = portOf(ingress.httpsListen);
  const shownPort = port === 443 || port === standardPort(config, 'https') ? undefined : port;
  const hidden = http !== undefined && hostsTurnTlsOn(config, http);
  const plainRoutes = published.map((it) => {
    const { host, tls } = it.route;
    return tls === 'off'
      ? proxyRoute(merge, it, match(host, hidden))
      : redirectRoute(cluster, host, match(host, hidden), shownPort);
  });
  const secureRoutes = secure.map((it) => proxyRoute(merge, it, { ...match(it.route.host, false), protocol: 'https' }));
  for (const { host } of withheld) {
    plainRoutes.push(withheldRoute(cluster, 'withheld', host, match(host, hidden)));
    // Another route's wildcard certificate can let a client in. Hidden, the host gets no certificate of its own.
    secureRoutes.push(withheldRoute(cluster, 'withheld-tls', host, { ...match(host, true), protocol: 'https' }));
  }

  for (const [name, server] of serversOf(config)) {
    const wanted = [...(server === http ? plainRoutes : []), ...(server === https ? secureRoutes : [])];
    const had = listAt(server, 'routes').length;
    editList(server, 'routes', (list) => withEntries(list, cluster, wanted));
    editConnections(server, name, cluster, server === https ? secure.map((it) => connectionPolicy(cluster, it)) : []);
    if (had > 0 && listAt(server, 'routes').length === 0 && idOf(server)?.startsWith(sharedId('server:')))
      removeServer(config, name);
  }
}

/** The hosts whose certificates Caddy manages for a cluster, or for any. */
function managedHosts(config: Json, isOwner: (cluster: string) => boolean): string[] {
  const tags = serversOf(config).flatMap(([, server]) => listAt(server, CONNECTIONS).map(tagOf));
  return tags.flatMap((tag) => (tag?.kind === 'managed' && isOwner(tag.cluster) ? tag.subject : []));
}

function editTls({ config, cluster, ingress }: Merge, published: Published[], managedBefore: string[]): void {
  const certificates = new Map(
    published.flatMap(({ certificate }) => (certificate ? [[certificate.fingerprint, certificate] as const] : [])),
  );
  editList(config, CERTIFICATES, (list) =>
    withEntries(
      list,
      cluster,
      [...certificates.values()].map((it) => loadedCertificate(cluster, it)),
    ),
  );

  const managed = published.filter(({ route }) => route.tls === 'auto' || route.tls === 'internal');
  const anyManaged = managedHosts(config, () => true);
  const internal = managed.flatMap(({ route }) => (route.tls === 'internal' ? route.host : []));
  const ofOtherClusters = listAt(config, POLICIES)
    .filter((policy) => (tagOf(policy)?.cluster ?? cluster) !== cluster)
    .flatMap(hostsOf);
  // `auto` follows the operator's policy, unless a cluster's wildcard would come before that.
  const ownIssuer = managed.filter(({ route: { host, tls } }) => {
    const policy = tls === 'auto' ? operatorPolicy(config, host) : undefined;
    return policy === 'wider'
      ? [...internal, ...ofOtherClusters].some((name) => covers(name, host))
      : policy === undefined;
  });
  editList(config, POLICIES, (list) =>
    withEntries(
      list,
      cluster,
      ownIssuer.map((it) => automationPolicy(cluster, ingress, it)),
    ),
  );

  // These names cannot carry an `@id`, so each is owned through its connection policy.
  const gone = new Set(managedBefore.filter((host) => !anyManaged.includes(host)));
  const present = new Set(textsAt(config, AUTOMATED));
  const added = managed.map(({ route }) => route.host).filter((host) => !present.has(host));
  editList(config, AUTOMATED, (list) => [...list.filter((host) => !gone.has(String(host))), ...added]);
}

/** Returns the config to load, and the plan with each route withheld that this Caddy cannot take. */
export function mergeConfig(
  live: Json,
  publisher: Publisher,
  plan: readonly PlannedRoute[],
): { config: Json; routes: PlannedRoute[] } {
  const merge: Merge = { ...publisher, config: JSON.parse(JSON.stringify(live)) };
  const routes = plan.map((planned): PlannedRoute => {
    const withheld = 'withheld' in planned ? undefined : obstacle(merge, planned.route);
    return withheld === undefined ? planned : { route: planned.route, withheld };
  });
  const published = routes.filter((planned) => 'upstreams' in planned);
  const withheld = routes.filter((planned) => 'withheld' in planned && !rivalFor(merge, planned.route.host));
  editServers(
    merge,
    published,
    withheld.map(({ route }) => route),
  );
  editTls(
    merge,
    published,
    managedHosts(live, (owner) => owner === merge.cluster),
  );
  return { config: merge.config, routes };
}
