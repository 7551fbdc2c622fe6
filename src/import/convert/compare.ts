// Where two configs differ in meaning, and the patches that turn one into the other.
import { byIdentity, differencesOf, same, summarize } from '../../domain/config/diff.js';
import { at, isMap } from '../../domain/config/tree.js';
import type { Fields } from './setup.js';

/** Talos passes what is below these on as it is, so an empty map or text there has a meaning. */
const VERBATIM = new Set(
  `annotations auditPolicy baseRuntimeSpecOverrides config configuration credentialProviderConfig env
  extraArgs extraConfig labels nodeAnnotations nodeLabels nodeTaints overrides pod sysctls sysfs taints
  variables`.split(/\s+/),
);
/** A patch replaces these, where it adds to any other list or map. */
const REPLACED = new Set(['auditPolicy', 'podSubnets', 'serviceSubnets', 'ingress', 'ports', 'configuration', 'pod']);
/** Off unless they are set, and written out by some tools only. */
const OFF_BY_DEFAULT = new Set(['wipe', 'debug', 'disableDefault', 'disableSearchDomain']);
const HEADER = ['apiVersion', 'kind', 'name'];
const DELETE = { $patch: 'delete' };

function isEmpty(value: unknown): boolean {
  return value === null || value === undefined || (typeof value === 'object' && Object.keys(value).length === 0);
}

/** A list stays as it is: in an item, an empty map often chooses a kind, as `tpm: {}` does. */
function withoutBlanks(value: unknown): unknown {
  if (!isMap(value)) return value;
  return Object.fromEntries(
    Object.entries(value)
      .map(([key, inner]) => [key, VERBATIM.has(key) ? inner : withoutBlanks(inner)] as const)
      .filter(([key, inner]) => !isEmpty(inner) && inner !== '' && !(inner === false && OFF_BY_DEFAULT.has(key))),
  );
}

/**
 * Without what Talos does not read: empty fields, `persist`, and an install disk beside a selector. The Image Factory's
 * `installer` is its older name for `metal-installer`.
 */
export function meaningOf(documents: readonly unknown[]): Fields[] {
  return documents
    .map(withoutBlanks)
    .filter(isMap)
    .map((document) => {
      if (document['kind'] === 'HostnameConfig' && document['hostname']) document['auto'] ??= 'off';
      if (document['kind'] !== undefined) return document;
      const install = at(document, 'machine.install');
      if (isMap(install) && install['diskSelector']) delete install['disk'];
      if (isMap(install) && typeof install['image'] === 'string')
        install['image'] = install['image'].replace(
          /\/installer((?:-secureboot)?\/[0-9a-f]{64})/,
          '/metal-installer$1',
        );
      delete document['persist'];
      return document;
    });
}

/** The fields that differ, with no value and no key that a user chose. */
export function differingFields(made: readonly unknown[], wanted: readonly unknown[]): string[] {
  return summarize(differencesOf(meaningOf(made), meaningOf(wanted))).paths;
}

interface Edit {
  remove?: unknown;
  set?: unknown;
}

function editOf(key: string, made: unknown, wanted: unknown): Edit {
  if (same(made, wanted)) return {};
  if (wanted === undefined) return { remove: DELETE };
  if (made === undefined || REPLACED.has(key)) return { set: wanted };
  if (isMap(made) && isMap(wanted) && !isEmpty(wanted)) {
    const edits = Object.keys({ ...made, ...wanted }).map(
      (name) => [name, editOf(name, made[name], wanted[name])] as const,
    );
    const side = (which: keyof Edit): Fields | undefined => {
      const entries = edits.flatMap(([name, edit]) =>
        edit[which] === undefined ? [] : [[name, edit[which]] as const],
      );
      return entries.length > 0 ? Object.fromEntries(entries) : undefined;
    };
    return { remove: side('remove'), set: side('set') };
  }
  if (Array.isArray(made) && Array.isArray(wanted) && same(made, wanted.slice(0, made.length)))
    return { set: wanted.slice(made.length) };
  // A patch skips a zero and an empty text.
  const overwrites = typeof wanted !== 'object' && typeof made === typeof wanted && wanted !== '' && wanted !== 0;
  return overwrites ? { set: wanted } : { remove: DELETE, set: wanted };
}

/** A document with a kind stays whole. The other is split by setting, so that nodes can share some of them. */
export function settingsOf(document: Fields): Fields[] {
  if (document['kind'] !== undefined) return [document];
  return Object.entries(document).flatMap(([top, below]) =>
    isMap(below) ? Object.entries(below).map(([key, value]) => ({ [top]: { [key]: value } })) : [{ [top]: below }],
  );
}

/** One document each, the deletions first. */
export function patchesBetween(made: readonly unknown[], wanted: readonly unknown[]): Fields[] {
  const [before, after] = [byIdentity(meaningOf(made)), byIdentity(meaningOf(wanted))];
  const edits = [...new Set([...before.keys(), ...after.keys()])].map((identity) => {
    const [from, to] = [before.get(identity), after.get(identity)];
    const header = Object.fromEntries(HEADER.map((key) => [key, at(from ?? to, key)]).filter(([, value]) => value));
    return { header: header as Fields, ...editOf('', from, to) };
  });
  return (['remove', 'set'] as const).flatMap((side) =>
    edits.flatMap(({ header, [side]: body }) => (isMap(body) ? settingsOf({ ...header, ...body }) : [])),
  );
}

function includes(whole: unknown, part: unknown): boolean {
  if (at(part, '$patch') === 'delete') return whole === undefined;
  if (Array.isArray(part)) {
    const items: unknown[] = Array.isArray(whole) ? whole : [];
    return part.every((item) => at(item, '$patch') === 'delete' || items.some((it) => includes(it, item)));
  }
  if (!isMap(part)) return part === null || part === '' || same(whole, part) || whole === JSON.stringify(part);
  return Object.entries(part).every(([key, inner]) => includes(isMap(whole) ? whole[key] : undefined, inner));
}

/** Whether a config has all that a patch sets, and nothing that it deletes. */
export function hasPatch(config: readonly unknown[], patch: readonly unknown[]): boolean {
  const documents = byIdentity(config);
  return [...byIdentity(patch)].every(([identity, document]) => includes(documents.get(identity), document));
}
