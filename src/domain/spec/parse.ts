import type { z } from 'zod';
import { type Problem, ProblemError } from '../problems.js';
import { crossFieldIssues } from './rules.js';
import { MAX_NODES, MAX_SPEC_BYTES, type Spec, type SpecIssue, type SpecShape, specSchema } from './schema.js';

const MOST_ISSUES = 200;

function utf8Length(text: string): number {
  let bytes = 0;
  for (const character of text) {
    const code = character.codePointAt(0) ?? 0;
    bytes += code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
  }
  return bytes;
}

function limitIssues(input: unknown): SpecIssue[] {
  if (typeof input !== 'object' || input === null || Array.isArray(input)) {
    return [{ path: [], message: 'must be a JSON object with "cluster" and "nodes"' }];
  }
  if ('nodes' in input && Array.isArray(input.nodes) && input.nodes.length > MAX_NODES) {
    return [{ path: ['nodes'], message: `has ${input.nodes.length} nodes; the limit is ${MAX_NODES}` }];
  }
  try {
    const bytes = utf8Length(JSON.stringify(input));
    return bytes > MAX_SPEC_BYTES ? [{ path: [], message: `is ${bytes} bytes; the limit is 1 MiB` }] : [];
  } catch {
    return [{ path: [], message: 'is nested too deeply' }];
  }
}

/** Of a union's branches, the one that took the value's type has the useful errors. */
export function withoutUnions(issues: readonly z.core.$ZodIssue[], under: PropertyKey[] = []): z.core.$ZodIssue[] {
  return issues.flatMap((issue) => {
    const path = [...under, ...issue.path];
    const fits = (branch: z.core.$ZodIssue[]): boolean =>
      branch.every((inner) => inner.path.length > 0 || !['invalid_type', 'invalid_value'].includes(inner.code));
    const branch = issue.code === 'invalid_union' ? issue.errors.find(fits) : undefined;
    return branch ? withoutUnions(branch, path) : [{ ...issue, path }];
  });
}

/** Names fields and never quotes a value, since a secret may have been pasted into the wrong one. */
export function issuesOf(error: z.ZodError): SpecIssue[] {
  return withoutUnions(error.issues).flatMap((issue) => {
    if (issue.code === 'unrecognized_keys') {
      return issue.keys.map((key) => ({ path: [...issue.path, key.slice(0, 60)], message: 'is not a known field' }));
    }
    const message = issue.message.endsWith('received undefined') ? 'is required' : issue.message;
    return [
      { path: issue.path, message: message.replace(/^(Invalid \w+|Too \w+): expected (\w+ to be )?/, 'must be ') },
    ];
  });
}

function withDefaults(shape: SpecShape): Spec {
  const manifestDigest = shape.cni.manifestDigest || undefined;
  return {
    ...shape,
    store: { mount: shape.store.mount, prefix: shape.store.prefix ?? `talos/${shape.cluster}` },
    nodes: shape.nodes.map((node) => ({ ...node, configKey: node.configKey ?? `nodes/${node.name}` })),
    bootstrapNode: shape.bootstrapNode ?? shape.nodes.find((node) => node.role === 'controlplane')?.name ?? '',
    cni: {
      daemonSet: shape.cni.daemonSet || undefined,
      manifestKey: shape.cni.manifestKey ?? (manifestDigest && 'cni'),
      manifestDigest,
      install: shape.cni.install,
    },
  };
}

export type SpecCheck = { valid: true; spec: Spec } | { valid: false; issues: SpecIssue[] };

export function checkSpec(input: unknown): SpecCheck {
  const overLimit = limitIssues(input);
  if (overLimit.length > 0) return { valid: false, issues: overLimit };
  const shape = specSchema.safeParse(input);
  if (!shape.success) return { valid: false, issues: issuesOf(shape.error) };
  const spec = withDefaults(shape.data);
  const issues = crossFieldIssues(spec);
  return issues.length > 0 ? { valid: false, issues } : { valid: true, spec };
}

export function fieldName(path: readonly PropertyKey[]): string {
  return path
    .map((part) => (typeof part === 'number' ? `[${part}]` : `.${String(part)}`))
    .join('')
    .replace(/^\./, '');
}

export function specProblems(issues: readonly SpecIssue[]): Problem[] {
  return issues.slice(0, MOST_ISSUES).map(({ path, message }) => ({
    type: 'InvalidSpec',
    message: `${fieldName(path) || 'The input'} ${message}.`,
    next: 'Nothing was changed. Correct it and start again.',
  }));
}

export function invalidSpec(issues: readonly SpecIssue[]): ProblemError {
  const [first = { type: 'InvalidSpec', message: 'The input is not valid.', next: '' }, ...rest] = specProblems(issues);
  return new ProblemError(first, ...rest);
}

/** Throws a ProblemError of type InvalidSpec that names each field at fault. */
export function parseSpec(input: unknown): Spec {
  const check = checkSpec(input);
  if (!check.valid) throw invalidSpec(check.issues);
  return check.spec;
}

export function requireIngress({ ingress }: Spec): NonNullable<Spec['ingress']> {
  if (ingress) return ingress;
  throw invalidSpec([
    { path: ['ingress'], message: 'is required; to take every route out of Caddy, give it "routes": []' },
  ]);
}
