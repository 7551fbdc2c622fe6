// Caddy's config holds ordered lists in which the first match wins. An entry's `@id` says whose it is.
import { at, isMap, listAt, textAt } from '../config/tree.js';
import { covers } from './names.js';

export type Json = Record<string, unknown>;

/** `redirect` sends HTTP to HTTPS. */
type RouteKind = 'route' | 'redirect' | 'withheld' | 'withheld-tls';

/** `managed` and `custom` are connection policies, and `issuer` is an automation policy. */
export type EntryKind = RouteKind | 'managed' | 'custom' | 'issuer' | 'certificate';

export interface Tag {
  cluster: string;
  kind: string;
  /** A host, or a certificate's fingerprint. */
  subject: string;
}

/** A cluster's name has no colon, so no name is the prefix of another's ids. */
export function entry(cluster: string, kind: EntryKind, subject: string, fields: Json): Json {
  return { '@id': `firstboot:${cluster}:${kind}:${subject}`, ...fields };
}

export function idOf(item: unknown): string | undefined {
  return textAt(item, '@id');
}

export function tagOf(item: unknown): Tag | undefined {
  const [, cluster, kind = '', subject = ''] = /^firstboot:([^:]+):([^:]+):(.+)$/.exec(idOf(item) ?? '') ?? [];
  return cluster === undefined ? undefined : { cluster, kind, subject };
}

/** For what several clusters may use: whichever needs it first makes it, and the last to leave removes it. */
export function sharedId(name: string): string {
  return `firstboot-shared:${name}`;
}

export function textsAt(value: unknown, path: string): string[] {
  return listAt(value, path).flatMap((item) => (typeof item === 'string' ? item.toLowerCase() : []));
}

/** The hosts that a route, a connection policy or an automation policy names. */
export function hostsOf(item: unknown): string[] {
  const tag = tagOf(item);
  if (tag) return [tag.subject];
  return [
    ...listAt(item, 'match').flatMap((set) => textsAt(set, 'host')),
    ...textsAt(item, 'match.sni'),
    ...textsAt(item, 'subjects'),
  ];
}

/** Whether an entry leaves no host to those after it. A route that is not terminal may be middleware. */
export function catchesAll(item: unknown): boolean {
  const conditions = at(item, 'match') ?? at(item, 'subjects') ?? [];
  return Object.keys(conditions).length === 0 && (at(item, 'handle') === undefined || at(item, 'terminal') === true);
}

/** The same text for the same data, whatever the order of its keys. */
export function canonical(value: unknown): string {
  const sorted = (inner: Json): Json => Object.fromEntries(Object.entries(inner).sort(([a], [b]) => (a < b ? -1 : 1)));
  return JSON.stringify(value ?? null, (_key, inner: unknown) => (isMap(inner) ? sorted(inner) : inner));
}

/**
 * Makes `wanted` the cluster's entries in a list, and leaves the others in their order. An entry stays where it is
 * while that works, so that two clusters do not keep overtaking each other. It works after every host that the entry's
 * wildcard covers, and before whatever would take the entry's own host.
 */
export function withEntries(list: readonly unknown[], cluster: string, wanted: readonly Json[]): unknown[] {
  const ids = new Set(wanted.map(idOf));
  const result = list.filter((item) => tagOf(item)?.cluster !== cluster || ids.delete(idOf(item)));
  for (const item of wanted) {
    const [host = ''] = hostsOf(item);
    const was = result.findIndex((other) => idOf(other) === idOf(item));
    if (was >= 0) result.splice(was, 1);
    const first = result.findLastIndex((other) => hostsOf(other).some((name) => covers(host, name))) + 1;
    const shadow = result.findIndex((other) => catchesAll(other) || hostsOf(other).some((name) => covers(name, host)));
    const last = shadow < 0 ? result.length : shadow;
    result.splice(was >= first && was <= last ? was : Math.min(first, last), 0, item);
  }
  return result;
}

/** Sets what lies at a path. Undefined removes it, with each parent that this leaves empty. */
export function setAt(parent: Json, [key, ...rest]: readonly string[], value: unknown): void {
  if (key === undefined) return;
  const child = parent[key];
  if (rest.length === 0) {
    if (value === undefined) delete parent[key];
    else parent[key] = value;
  } else if (isMap(child) || value !== undefined) {
    const inner = isMap(child) ? child : {};
    setAt(inner, rest, value);
    setAt(parent, [key], Object.keys(inner).length > 0 ? inner : undefined);
  }
}

/** Writes a list only if it changes, so that an operator's empty one stays. */
export function editList(parent: Json, path: string, edit: (list: unknown[]) => unknown[]): void {
  const before = listAt(parent, path);
  const after = edit(before);
  if (canonical(before) !== canonical(after)) setAt(parent, path.split('.'), after.length > 0 ? after : undefined);
}
