// Why Kubernetes did not take an object. Its messages quote values, so only field paths and words of ours come out.
import { isMap, listAt, textAt } from '../../domain/config/tree.js';
import { listOf } from '../../domain/problems.js';

export interface Refusal {
  /** Whether sending the same object again cannot help. */
  final: boolean;
  reason: string;
}

export const IMMUTABLE = 'cannot be changed';

const CAUSES: Record<string, string> = {
  FieldValueRequired: 'is required',
  FieldValueDuplicate: 'is repeated',
  FieldValueForbidden: 'is not allowed',
  FieldValueNotSupported: 'has a value that is not supported',
  FieldValueTooLong: 'is too long',
  FieldValueTooMany: 'has too many items',
  FieldValueTypeInvalid: 'has the wrong type',
};

const SCHEMA_FAULT =
  /(?:^|\s)(\.(?:[^\s[:]|\[(?:"(?:[^"\\]|\\.)*"|[^\]"])*\])+): (field not declared|expected|duplicate|element)/g;
const SCHEMA_FAULTS: Record<string, string> = {
  'field not declared': 'is not a known field',
  expected: 'has the wrong type',
  duplicate: 'has a repeated item',
  element: 'has an item without its key',
};

/** The server reports most of these as HTTP 500. */
const UNREADABLE = /failed to create typed patch object|failed to convert (new|merged) object|error decoding/;

function pathsIn(value: unknown, path = ''): string[] {
  if (Array.isArray(value)) return [path, ...value.flatMap((item) => pathsIn(item, `${path}[]`))];
  return [
    path,
    ...(isMap(value) ? Object.entries(value).flatMap(([key, inner]) => pathsIn(inner, `${path}.${key}`)) : []),
  ];
}

/** A path is taken from the message only if the object has it, so a quoted value cannot pass for one. */
function schemaFaults(message: string, object: unknown): string[] {
  const paths = new Set(pathsIn(object));
  return [...message.matchAll(SCHEMA_FAULT)].flatMap(([, written = '', fault = '']) => {
    const path = written.replace(/\[(?:"(?:[^"\\]|\\.)*"|[^\]"])*\]/g, '[]');
    return paths.has(path) ? [`${path.slice(1)} ${SCHEMA_FAULTS[fault]}`] : [];
  });
}

function validationFaults(status: unknown): string[] {
  return listAt(status, 'details.causes').flatMap((cause) => {
    const field = textAt(cause, 'field');
    if (field === undefined || field === '<nil>') return [];
    const immutable = textAt(cause, 'message')?.match(
      /field is immutable( when `immutable` is set)?$|cannot change roleRef$/,
    );
    return [
      `${field.slice(0, 200)} ${immutable ? IMMUTABLE : (CAUSES[textAt(cause, 'reason') ?? ''] ?? 'is not valid')}`,
    ];
  });
}

export function refusalOf(code: number, status: unknown, object: unknown): Refusal {
  const message = textAt(status, 'message') ?? '';
  const denier = /^admission webhook "([a-z0-9.-]+)" denied/.exec(message)?.[1];
  if (denier) return { final: true, reason: `the admission webhook ${denier} denied it` };
  if ([400, 413, 422].includes(code) || UNREADABLE.test(message)) {
    const faults = [...new Set([...validationFaults(status), ...schemaFaults(message, object)])];
    if (faults.length > 0) return { final: true, reason: listOf(faults) };
    if (message.includes('illegal base64'))
      return { final: true, reason: 'a field that takes base64 holds other text' };
    return {
      final: true,
      reason: code === 413 ? 'it is too large' : `it is not valid, and the server names no field (HTTP ${code})`,
    };
  }
  if (code === 403 && message.includes('violates PodSecurity'))
    return { final: true, reason: "it breaks its namespace's pod security" };
  const webhook = /failed calling webhook "([a-z0-9.-]+)"/.exec(message)?.[1];
  if (webhook) return { final: false, reason: `the admission webhook ${webhook} does not answer` };
  const noNamespace = code === 404 && textAt(status, 'details.kind') === 'namespaces';
  return { final: false, reason: noNamespace ? 'its namespace does not exist' : `HTTP ${code}` };
}
