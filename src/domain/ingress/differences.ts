import { listAt, textAt } from '../config/tree.js';
import { listOf } from '../problems.js';
import { canonical, idOf, type Json, tagOf, textsAt } from './entries.js';
import { AUTOMATED, CERTIFICATES, CONNECTIONS, POLICIES } from './merge.js';
import { serversOf } from './servers.js';

const MOST_DIFFERENCES = 50;

interface Site {
  upstreams: string[];
  /** Everything else that Caddy holds for the host, as text that compares. */
  settings: string[];
}

function sitesOf(config: Json, cluster: string): Map<string, Site> {
  const sites = new Map<string, Site>();
  const lists = serversOf(config).flatMap(([, server]) =>
    ['routes', CONNECTIONS].map((path) => ({ place: server['listen'], items: listAt(server, path) })),
  );
  for (const { place, items } of [...lists, { place: undefined, items: listAt(config, POLICIES) }]) {
    for (const item of items) {
      const tag = tagOf(item);
      if (tag?.cluster !== cluster) continue;
      const site = sites.get(tag.subject) ?? {
        upstreams: [],
        settings: [`automated: ${textsAt(config, AUTOMATED).includes(tag.subject)}`],
      };
      const upstreams = listAt(listAt(item, 'handle')[0], 'upstreams');
      site.upstreams.push(...upstreams.flatMap((upstream) => textAt(upstream, 'dial') ?? []));
      site.settings.push(canonical([place, item]).replace(canonical(upstreams), ''));
      sites.set(tag.subject, site);
    }
  }
  return sites;
}

/** What stands in Caddy was perhaps written by hand, so it is shown only if it looks like an address or a host. */
const shown = (text: string): string => (/^[\w.*:[\]-]{1,260}$/.test(text) ? text : 'an unexpected entry');

function siteDifferences(host: string, live: Site | undefined, planned: Site | undefined): string[] {
  if (!planned) return [`Caddy has a route for ${shown(host)}, which is not in the plan`];
  if (planned.upstreams.length === 0 && live?.upstreams.length !== 0)
    return [`Caddy does not answer 503 for ${host}, which is withheld`];
  if (!live) return [`Caddy has no route for ${host}`];
  if (live.upstreams.length === 0 && planned.upstreams.length > 0) return [`Caddy still withholds ${host}`];
  const [had, wanted] = [new Set(live.upstreams), new Set(planned.upstreams)];
  const lacking = planned.upstreams.filter((upstream) => !had.has(upstream));
  const extra = live.upstreams.filter((upstream) => !wanted.has(upstream)).map(shown);
  return [
    ...(lacking.length > 0 ? [`Caddy does not send ${host} to ${listOf(lacking)}`] : []),
    ...(extra.length > 0 ? [`Caddy sends ${host} to ${listOf(extra)}, which the plan does not`] : []),
    ...(canonical(live.settings.toSorted()) === canonical(planned.settings.toSorted())
      ? []
      : [`Caddy has other settings or another certificate for ${host}`]),
  ];
}

/** Clauses that are safe to show. There are none exactly when loading `planned` would change nothing. */
export function configDifferences(live: Json, planned: Json, cluster: string): string[] {
  if (canonical(live) === canonical(planned)) return [];
  const [before, after] = [sitesOf(live, cluster), sitesOf(planned, cluster)];
  const hosts = new Set([...after.keys(), ...before.keys()]);
  const differences = [...hosts].flatMap((host) => siteDifferences(host, before.get(host), after.get(host)));
  const more = differences.length - MOST_DIFFERENCES;
  if (more > 0) return [...differences.slice(0, MOST_DIFFERENCES), `Caddy differs in ${more} more ways`];
  if (differences.length > 0) return differences;
  const sameCertificates =
    canonical(listAt(live, CERTIFICATES).filter(idOf)) === canonical(listAt(planned, CERTIFICATES).filter(idOf));
  return [
    sameCertificates
      ? "Caddy has the cluster's entries in another order"
      : "Caddy's copy of a custom certificate differs from the store's",
  ];
}
