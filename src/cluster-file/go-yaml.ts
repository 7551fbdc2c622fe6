// YAML byte for byte as Go's yaml v4 writes it. The `yaml` package differs in its quotes and in the indentation of texts.
import { parse } from 'yaml';
import { isMap } from '../domain/config/tree.js';

const STEP = 4;
const UNPRINTABLE = /[^\t\n\x20-\x7e\u00a0-\ud7ff\ue000-\ufefe\uff00-\ufffd]/u;
const NOT_PLAIN = /^([-?:](\s|$)|---|\.\.\.|[\s#,[\]{}&*!|>'"%@`])|:(\s|$)|\s#|\s$/;

function readsAsOtherType(text: string): boolean {
  if (!/^([\w.~+-]+(:\d[\w.+-]*)*)?$/.test(text) || NOT_PLAIN.test(text)) return text === '<<';
  return (['1.1', '1.2'] as const).some((version) => typeof parse(text, { version }) !== 'string');
}

/** `column` is where the lines of a text of several lines start. */
function scalar(value: unknown, column: number, parent: number): string {
  if (typeof value !== 'string') return JSON.stringify(value instanceof Map ? {} : value);
  if (UNPRINTABLE.test(value) || readsAsOtherType(value) || /^[^\n]*\t[^\n]*$/.test(value)) {
    const wide = (it: string): string => `\\U${it.codePointAt(0)?.toString(16).toUpperCase().padStart(8, '0')}`;
    return JSON.stringify(value).replace(/[\u{10000}-\u{10ffff}]/gu, wide);
  }
  if (!value.includes('\n')) return NOT_PLAIN.test(value) ? `'${value.replaceAll("'", "''")}'` : value;
  const chomping = /(^|\n)\n$/.test(value) ? '+' : value.endsWith('\n') ? '' : '-';
  const lines = value.replace(/\n$/, '').split('\n');
  const indentation = /^\n* /.test(value) ? column - parent : '';
  return [`|${indentation}${chomping}`, ...lines.map((line) => line && ' '.repeat(column) + line)].join('\n');
}

function entriesOf(value: unknown): [unknown, unknown][] {
  const entries = value instanceof Map ? [...value] : isMap(value) ? Object.entries(value) : [];
  return entries.filter(([, it]) => it !== undefined) as [unknown, unknown][];
}

/** The lines of a list or a map that starts at a column. None for a scalar, or for one that is empty. */
function block(value: unknown, column: number): string[] {
  const margin = ' '.repeat(column);
  const next = column + STEP - (column % STEP);
  if (Array.isArray(value))
    return value.flatMap((item) => {
      const [first = scalar(item, column + 2, column), ...rest] = block(item, column + 2);
      return [`${margin}- ${first.trimStart()}`, ...rest];
    });
  return entriesOf(value).flatMap(([key, inner]) => {
    const [head, lines] = [`${margin}${scalar(key, next, column)}:`, block(inner, next)];
    return lines.length > 0 ? [head, ...lines] : [`${head} ${scalar(inner, next, column)}`];
  });
}

export function goYaml(value: object): string {
  return `${block(value, 0).join('\n')}\n`;
}
