// A manifest as kubectl reads it. Its parser is close to YAML 1.1, but has no base 60 and leaves timestamps as text.
import { parseAllDocuments, Scalar, visit } from 'yaml';
import { at, isMap, listAt } from '../../domain/config/tree.js';

export interface ManifestObject {
  apiVersion: string;
  kind: string;
  name: string;
  namespace: string | undefined;
  /** It may hold secrets. An integer that a double cannot hold is a bigint. */
  body: Record<string, unknown>;
}

const INTEGER = /^([-+]?)(0x[0-9a-f]+|0o?[0-7]+|0b[01]+|0|[1-9]\d*)$/i;
const FLOAT = /^[-+]?(\.\d+|\d+(\.\d*)?)(e[-+]?\d+)?$/i;
const NOT_FINITE = /^([-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))$/;
const API_VERSION = /^([a-z0-9][a-z0-9.-]*\/)?[a-z0-9]+$/;
const MOST_ALIASES = 10_000;

function numberOf(text: string): number | bigint | undefined {
  const digits = /^[-+\d]/.test(text) ? text.replaceAll('_', '') : text;
  const [, sign, size] = INTEGER.exec(digits) ?? [];
  if (size !== undefined) {
    const integer = BigInt(size.replace(/^0(?=\d)/, '0o')) * (sign === '-' ? -1n : 1n);
    if (Number.isSafeInteger(Number(integer))) return Number(integer);
    if (integer >= -(2n ** 63n) && integer < 2n ** 64n) return integer;
  }
  return FLOAT.test(digits) && Number.isFinite(Number(digits)) ? Number(digits) : undefined;
}

function plainValue(text: string): unknown {
  if (/^(|~|null|Null|NULL)$/.test(text)) return null;
  if (/^(y|Y|yes|Yes|YES|true|True|TRUE|on|On|ON)$/.test(text)) return true;
  if (/^(n|N|no|No|NO|false|False|FALSE|off|Off|OFF)$/.test(text)) return false;
  return numberOf(text) ?? text;
}

/** Helm reads values this way too. Text in place of a result says what is wrong, and is safe to show. */
export function kubernetesDocuments(text: string): unknown[] | string {
  const options = {
    schema: 'failsafe',
    resolveKnownTags: false,
    merge: true,
    uniqueKeys: false,
    logLevel: 'silent',
  } as const;
  const documents = parseAllDocuments(text, options);
  // The parser's own messages quote the source.
  const [error] = documents.flatMap((document) => document.errors);
  if (error)
    return `is not YAML (line ${error.linePos?.[0].line ?? 1}: ${error.code.toLowerCase().replaceAll('_', ' ')})`;
  let notFiniteAt: number | undefined;
  for (const document of documents) {
    visit(document, {
      Scalar(_key, node) {
        if (typeof node.value !== 'string') return;
        const tag = node.tag?.replace('tag:yaml.org,2002:', '');
        if (tag === 'binary') node.value = Buffer.from(node.value, 'base64').toString();
        else if (tag === undefined ? node.type === Scalar.PLAIN : ['int', 'float', 'bool', 'null'].includes(tag)) {
          if (NOT_FINITE.test(node.value)) notFiniteAt ??= node.range?.[0];
          node.value = plainValue(node.value);
        }
      },
    });
  }
  if (notFiniteAt !== undefined)
    return `has a number that JSON cannot hold, on line ${text.slice(0, notFiniteAt).split('\n').length}`;
  try {
    const values = documents.map((document): unknown => document.toJS({ maxAliasCount: MOST_ALIASES }));
    toJson(values);
    return values;
  } catch {
    return 'has an alias that is unresolved, holds itself or expands too far';
  }
}

function flatten(document: unknown): unknown[] {
  if (document === null || (isMap(document) && Object.keys(document).length === 0)) return [];
  const kind = at(document, 'kind');
  const items = at(document, 'items');
  if (typeof kind !== 'string' || !kind.endsWith('List') || !(Array.isArray(items) || items === null))
    return [document];
  // The items of a typed list, such as a ConfigMapList, may leave their type out.
  const type = { apiVersion: at(document, 'apiVersion'), kind: kind.slice(0, -'List'.length) };
  return listAt(document, 'items').flatMap((item) => flatten(isMap(item) ? { ...type, ...item } : item));
}

function isPathPart(value: unknown): value is string {
  return typeof value === 'string' && /^[^/%\p{Cc}\p{Cs}]{1,253}$/u.test(value) && value !== '.' && value !== '..';
}

/** Text in place of a result names the field at fault. */
function objectOf(body: unknown): ManifestObject | string {
  const [apiVersion, kind, name] = ['apiVersion', 'kind', 'metadata.name'].map((path) => at(body, path));
  const given = at(body, 'metadata.namespace');
  const namespace = given === '' || given === null ? undefined : given;
  if (!isMap(body) || typeof apiVersion !== 'string' || !API_VERSION.test(apiVersion)) return 'apiVersion';
  if (!isPathPart(kind)) return 'kind';
  if (!isPathPart(name)) return 'metadata.name';
  if (namespace !== undefined && !isPathPart(namespace)) return 'metadata.namespace';
  return { apiVersion, kind, name, namespace, body };
}

/** Text in place of a result completes "the manifest ...", and is safe to show. */
export function parseManifest(text: string): ManifestObject[] | string {
  const documents = kubernetesDocuments(text);
  if (typeof documents === 'string') return documents;
  const objects: ManifestObject[] = [];
  for (const object of documents.flatMap(flatten).map(objectOf)) {
    if (typeof object === 'string') return `has an object, number ${objects.length + 1}, without a valid ${object}`;
    objects.push(object);
  }
  return objects.length > 0 ? objects : 'holds no Kubernetes object';
}

/** JSON with every digit of a bigint. The server reads it as YAML, which folds or refuses what is escaped here. */
export function toJson(value: unknown): string {
  if (typeof value === 'bigint') return String(value);
  if (Array.isArray(value)) return `[${value.map(toJson).join(',')}]`;
  if (isMap(value))
    return `{${Object.entries(value)
      .map(([key, inner]) => `${toJson(key)}:${toJson(inner)}`)
      .join(',')}}`;
  const escape = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return JSON.stringify(value ?? null).replace(/[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g, escape);
}
