// The old and new values of two configs. What comes out holds no secret, so it may enter a workflow's history.
import { byIdentity, FIELD_NAME, same } from '../config/diff.js';
import { at, isMap, textAt } from '../config/tree.js';
import { covers, type Decrypted, documentNameMask, type FieldPath, MASK, type Sides } from './decrypted.js';
import { DOCUMENTS, MASKED, maskedAt, type Rule, V1ALPHA1 } from './public-fields.js';

/** A side is missing where that config does not have the field. */
export interface ValueChange {
  path: string;
  old?: string | undefined;
  new?: string | undefined;
}

/** The result of diffCluster. */
export interface ClusterDiff {
  /** Nodes with the same changes share an entry. `more` counts the changes that were left out of it. */
  groups: { nodes: string[]; changes: ValueChange[]; more: number }[];
  /** Nodes whose config could not be read, so that nothing is known of their changes. */
  unread: string[];
}

const LONGEST_VALUE = 300;
const MOST_ITEMS = 30;
const USER_KEY = /^[\w.:/*-]{1,120}$/;
/** The fields by which the items of a list are told apart, where they are public. */
const ITEM_NAMES = [
  'name',
  'path',
  'interface',
  'publicKey',
  'address',
  'vlanId',
  'destination',
  'mountPath',
  'device',
];
const URL_PARTS = /^([a-z][a-z0-9+.-]{0,15}:\/\/)(.*@)?([\w.-]*|\[[\da-f:.]+\])(:\d{1,5})?([/?#].*)?$/i;

/** Even a public field can carry a login, and a URL's path or query is often a token. */
function scalarText(value: unknown): string {
  if (typeof value === 'number' || typeof value === 'boolean' || value === null) return String(value);
  if (typeof value !== 'string' || value.length > LONGEST_VALUE || value.includes('\n')) return MASK;
  if (!value.includes('://')) return /@(?!sha256:)/.test(value) ? MASK : value || '""';
  const [, scheme, login, host, port = '', rest = ''] = URL_PARTS.exec(value) ?? [];
  // An @ after the first slash may as well belong to the path, and what follows it is then no host.
  if (!scheme || /[/?#]/.test(login ?? '')) return MASK;
  return `${scheme}${login ? `${MASK}@` : ''}${host}${port}${rest.length > 1 ? `/${MASK}` : rest}`;
}

function argumentText(argument: unknown, names: ReadonlySet<string>): string {
  const [name = ''] = typeof argument === 'string' ? argument.split('=') : [];
  return names.has(name.replace(/^-/, '')) && !/\s/.test(String(argument)) ? scalarText(argument) : MASK;
}

function valueText(value: unknown, rule: Rule): string | undefined {
  if (value === undefined) return undefined;
  if (rule.is !== 'public' && rule.is !== 'arguments') return MASK;
  const text = (item: unknown): string => (rule.is === 'arguments' ? argumentText(item, rule.names) : scalarText(item));
  if (!Array.isArray(value)) return text(value);
  const more = value.length > MOST_ITEMS ? [`and ${value.length - MOST_ITEMS} more`] : [];
  return `[${[...value.slice(0, MOST_ITEMS).map(text), ...more].join(', ')}]`;
}

/** A side is not shown where any of its values may have come from sops. */
interface Shown {
  old: boolean;
  new: boolean;
}

/** By name where every item has its own, so that one new item does not show as a change to all that follow it. */
function itemsOf(lists: unknown[][], rule: Extract<Rule, { is: 'fields' }>, shown: Shown): Map<string, unknown>[] {
  const by = (nameOf: (item: unknown, index: number) => string): Map<string, unknown>[] =>
    lists.map((list) => new Map(list.map((item, index) => [nameOf(item, index), item])));
  const named = ITEM_NAMES.filter((field) => rule.fields.get(field)?.is === 'public')
    .map((field) => by((item) => scalarText(at(item, field))))
    .filter(
      ([before, after]) => shown.new && (shown.old || [...(before?.keys() ?? [])].every((name) => after?.has(name))),
    )
    .find((maps) => maps.every((map, side) => map.size === lists[side]?.length && !map.has(MASK)));
  return named ?? by((_, index) => String(index));
}

function innerChanges(path: string, old: unknown, next: unknown, rule: Rule, shown: Shown): ValueChange[] {
  if (rule.is === 'fields' && [old, next].every((side) => side === undefined || Array.isArray(side))) {
    const [before = new Map<string, unknown>(), after = before] = itemsOf(
      [old ?? [], next ?? []] as unknown[][],
      rule,
      shown,
    );
    const names = new Set([...before.keys(), ...after.keys()]);
    return [...names].flatMap((name) => changesAt(`${path}[${name}]`, before.get(name), after.get(name), rule, shown));
  }
  const [before, after] = [old ?? {}, next ?? {}];
  if ((rule.is !== 'fields' && rule.is !== 'keyed') || !isMap(before) || !isMap(after)) return [];
  const own = (map: Record<string, unknown>, key: string): unknown => (Object.hasOwn(map, key) ? map[key] : undefined);
  return [...new Set([...Object.keys(before), ...Object.keys(after)])].flatMap((key) => {
    const nameable = (rule.is === 'keyed' ? USER_KEY : FIELD_NAME).test(key);
    const inner = !nameable ? MASKED : rule.is === 'keyed' ? rule.ruleOf(key) : (rule.fields.get(key) ?? MASKED);
    return changesAt(`${path}${path && '.'}${nameable ? key : MASK}`, own(before, key), own(after, key), inner, shown);
  });
}

function changesAt(path: string, old: unknown, next: unknown, rule: Rule, shown: Shown): ValueChange[] {
  if (same(old, next)) return [];
  const inner = innerChanges(path, old, next, rule, shown);
  if (inner.length > 0) return inner;
  return [
    {
      path: path || 'v1alpha1',
      old: valueText(old, shown.old ? rule : MASKED),
      new: valueText(next, shown.new ? rule : MASKED),
    },
  ];
}

function contentOf(document: unknown): unknown {
  if (!isMap(document)) return document;
  const { apiVersion: _version, kind: _kind, name: _name, ...content } = document;
  return content;
}

function guarded(kind: string, rule: Rule, secret: readonly FieldPath[]): Rule {
  return secret.filter(([first]) => first === kind).reduce((it, [, ...keys]) => maskedAt(it, keys), rule);
}

/** Every difference is listed, also where both of its sides are masked. */
export function valueChanges(
  live: readonly unknown[],
  pinned: readonly unknown[],
  sides: Sides = { live: [], pinned: [] },
): ValueChange[] {
  const shown = { old: sides.live !== 'unknown', new: sides.pinned !== 'unknown' };
  // A field that one side has from sops is masked on both, since the other may hold the same secret.
  const secret = [sides.live, sides.pinned].flatMap((fields) => (fields === 'unknown' ? [] : fields));
  const maskName = documentNameMask(live, pinned, sides);
  const [before, after] = [byIdentity(live), byIdentity(pinned)];
  return [...new Set([...before.keys(), ...after.keys()])].flatMap((identity) => {
    const [old, next] = [before.get(identity), after.get(identity)];
    const [kind, name] = [textAt(old ?? next, 'kind'), textAt(old ?? next, 'name')];
    if (kind === undefined) return changesAt('', old, next, guarded('', V1ALPHA1, secret), shown);
    const rule = DOCUMENTS.get(kind);
    if (!rule) return changesAt(FIELD_NAME.test(kind) ? kind : MASK, old, next, MASKED, shown);
    const title = name === undefined ? kind : `${kind}/${USER_KEY.test(name) ? name : MASK}`;
    return changesAt(maskName(title), contentOf(old), contentOf(next), guarded(kind, rule, secret), shown);
  });
}

function maskedValue(value: unknown, rule: Rule): unknown {
  if (rule.is === 'masked') return MASK;
  if (Array.isArray(value)) return value.map((item) => maskedValue(item, rule));
  if (rule.is === 'arguments') return argumentText(value, rule.names);
  if (rule.is === 'public')
    return value === '' || (typeof value !== 'string' && !isMap(value)) ? value : scalarText(value);
  if (!isMap(value)) return value === null ? null : MASK;
  return Object.fromEntries(
    Object.entries(value).map(([key, inner]) => {
      if (!(rule.is === 'keyed' ? USER_KEY : FIELD_NAME).test(key)) return [MASK, MASK];
      return [key, maskedValue(inner, rule.is === 'keyed' ? rule.ruleOf(key) : (rule.fields.get(key) ?? MASKED))];
    }),
  );
}

/** A config with only the values that a diff would show. */
export function maskedDocuments(documents: readonly unknown[], decrypted: Decrypted): unknown[] {
  return documents.map((document) => {
    const [kind = '', name] = [textAt(document, 'kind'), textAt(document, 'name')];
    const rule =
      decrypted === 'unknown' ? MASKED : guarded(kind, kind ? (DOCUMENTS.get(kind) ?? MASKED) : V1ALPHA1, decrypted);
    const content = maskedValue(contentOf(document), rule);
    const isNamed = DOCUMENTS.has(kind) && !covers(decrypted, [kind, 'name']);
    const head = kind && { apiVersion: at(document, 'apiVersion'), kind, name: name && (isNamed ? name : MASK) };
    return { ...head, ...(isMap(content) ? content : { [MASK]: MASK }) };
  });
}

/** Keeps the diff of a thousand nodes well below Temporal's limit on a payload. */
const MOST_CHARACTERS = 500_000;

export function groupChanges(nodes: readonly { name: string; changes: ValueChange[] | undefined }[]): ClusterDiff {
  const groups = new Map<string, { nodes: string[]; changes: ValueChange[] }>();
  for (const { name, changes = [] } of nodes.filter((node) => node.changes?.length)) {
    const key = JSON.stringify(changes);
    groups.set(key, { nodes: [...(groups.get(key)?.nodes ?? []), name], changes });
  }
  return {
    groups: [...groups.values()].map((group) => {
      let room = MOST_CHARACTERS / groups.size;
      const changes = group.changes.filter((change) => (room -= JSON.stringify(change).length) >= 0);
      return { nodes: group.nodes, changes, more: group.changes.length - changes.length };
    }),
    unread: nodes.filter(({ changes }) => !changes).map(({ name }) => name),
  };
}
