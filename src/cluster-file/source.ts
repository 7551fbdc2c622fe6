// A YAML or JSON file that is checked against a schema, with each error at its place.
import { z } from 'zod';
import { type Problem, ProblemError } from '../domain/problems.js';
import { fieldName, issuesOf, withoutUnions } from '../domain/spec/parse.js';
import type { SpecIssue } from '../domain/spec/schema.js';
import type { Entry, Flaw, Position } from './tree.js';

const MOST_FLAWS = 200;
const TYPE_NAMES: Record<string, string> = {
  string: 'text',
  object: 'a map of keys',
  record: 'a map of keys',
  array: 'a list',
  int: 'a whole number',
  number: 'a number',
  boolean: 'true or false',
};

export type Fields = ReadonlyMap<string, Entry>;

/** The place of a field, or of the nearest one around it that the file has. */
export function positionOf(fields: Fields, path: readonly PropertyKey[]): Position {
  for (let length = path.length; length >= 0; length--) {
    const entry = fields.get(fieldName(path.slice(0, length)));
    if (entry) return entry.value.kind === 'scalar' && length === path.length ? entry.value.at : entry.at;
  }
  return { line: 1, col: 1 };
}

export function flawOf(fields: Fields, { path, message }: SpecIssue): Flaw {
  return { at: positionOf(fields, path), message: `${fieldName(path) || 'the file'} ${message}` };
}

export function schemaIssues(error: z.ZodError, fields: Fields): SpecIssue[] {
  return withoutUnions(error.issues).flatMap((issue) => {
    const { path } = issue;
    const written = fields.get(fieldName(path))?.value;
    const absent = !written || (written.kind === 'scalar' && written.value === null);
    if (issue.code === 'invalid_value' && issue.values.length > 1) {
      return [{ path, message: `${absent ? 'is required, and ' : ''}must be one of: ${issue.values.join(', ')}` }];
    }
    if (issue.code === 'invalid_type' && absent) return [{ path, message: 'is required' }];
    if (issue.code === 'invalid_type' && issue.message.startsWith('Invalid input')) {
      const quotes = issue.expected === 'string' ? '; a value that starts with [ or { needs quotes' : '';
      return [{ path, message: `must be ${TYPE_NAMES[issue.expected] ?? issue.expected}${quotes}` }];
    }
    return issuesOf(new z.ZodError([issue]));
  });
}

export function flawProblem(path: string, { at, message }: Flaw, type: Problem['type'] = 'InvalidSpec'): Problem {
  const stop = /[.?]$/.test(message) ? '' : '.';
  return { type, message: `${at.file ?? path}:${at.line}:${at.col}: ${message}${stop}`, next: 'Nothing was changed.' };
}

/** In the order of the file. A value that is used through many aliases is reported once. */
export function flawError(path: string, flaws: readonly Flaw[]): ProblemError {
  const sameFlaw = ({ at, message }: Flaw): string =>
    `${at.file}:${at.line}:${at.col}:${message.replace(/\[\d+\]/g, '')}`;
  const distinct = [...new Map(flaws.toReversed().map((flaw) => [sameFlaw(flaw), flaw])).values()].toReversed();
  const [first, ...rest] = distinct
    .toSorted(
      (a, b) => (a.at.file ?? '').localeCompare(b.at.file ?? '') || a.at.line - b.at.line || a.at.col - b.at.col,
    )
    .slice(0, MOST_FLAWS)
    .map((flaw) => flawProblem(path, flaw));
  if (!first) throw new Error('An invalid file has at least one flaw.');
  return new ProblemError(first, ...rest);
}
