import { z } from 'zod';
import { fieldName } from '../domain/spec/parse.js';
import type { SpecIssue } from '../domain/spec/schema.js';
import { Coercer } from './coerce.js';
import { flawOf, schemaIssues } from './source.js';
import type { Flaw, Tree } from './tree.js';

/** Reads trees by a schema, and keeps what is wrong with them. */
export class FieldReader {
  readonly coercer = new Coercer();
  readonly issues: SpecIssue[] = [];

  read<T>(tree: Tree, schema: z.ZodType<T>, guide: unknown, path: PropertyKey[]): { data: unknown; value?: T } {
    const data = this.coercer.read({ at: tree.at, value: tree }, [guide], path);
    const shape = schema.safeParse(data);
    if (shape.success) return { data, value: shape.data };
    const issues = shape.error.issues.map((issue) => ({ ...issue, path: [...path, ...issue.path] }));
    this.issues.push(...schemaIssues(new z.ZodError(issues), this.coercer.fields));
    return { data };
  }

  flaws(more: readonly SpecIssue[] = []): Flaw[] {
    const { fields, hints, flaws } = this.coercer;
    const hinted = [...this.issues, ...more].map((issue) => {
      const hint = hints.get(fieldName(issue.path));
      return hint === undefined ? issue : { ...issue, message: `${issue.message}. Did you mean "${hint}"?` };
    });
    return [...flaws, ...hinted.map((issue) => flawOf(fields, issue))];
  }
}

export const guideOf = (schema: z.ZodType): unknown => z.toJSONSchema(schema, { io: 'input', unrepresentable: 'any' });
