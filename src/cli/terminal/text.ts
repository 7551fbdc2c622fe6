import type { Problem } from '../../domain/problems.js';

/** Control characters, and those that reorder or break a line. */
const UNPRINTABLE = /[\p{Cc}\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/gu;
const MOST_PROBLEMS = 50;

function escaped(character: string): string {
  return `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
}

/** Makes text safe for one line of a terminal. */
export function printable(text: string): string {
  return text.replace(/[\t\r\n]+/g, ' ').replace(UNPRINTABLE, escaped);
}

/** JSON leaves some of those characters as they are, and a terminal would act on them. */
export function jsonText(value: unknown): string {
  return JSON.stringify(value ?? null, undefined, 2).replace(UNPRINTABLE, (it) => (it === '\n' ? it : escaped(it)));
}

export function paint(colour: Colour, text: string): Span {
  return { text, colour };
}

export function spansOf(line: Line): readonly Span[] {
  return typeof line === 'string' || 'text' in line ? [line] : line;
}

export function plain(line: Line): string {
  return spansOf(line)
    .map((span) => printable(typeof span === 'string' ? span : span.text))
    .join('');
}

/** Rows in aligned columns. */
export function columns(rows: readonly (readonly Span[])[]): Span[][] {
  const widths: number[] = [];
  for (const row of rows) row.forEach((cell, at) => (widths[at] = Math.max(widths[at] ?? 0, plain(cell).length)));
  return rows.map((row) => {
    const last = row.findLastIndex((cell) => plain(cell) !== '');
    const gap = (cell: Span, at: number): string =>
      ' '.repeat(at === last ? 0 : (widths[at] ?? 0) - plain(cell).length + 2);
    return row.slice(0, last + 1).flatMap((cell, at) => [cell, gap(cell, at)]);
  });
}

export function table(head: readonly string[], rows: readonly (readonly Span[])[]): Line[] {
  return columns([head.map((title) => paint('dim', title)), ...rows]);
}

export function count(amount: number, noun: string): string {
  return `${amount} ${noun}${amount === 1 ? '' : 's'}`;
}

export function warningLines(warnings: readonly string[] = []): Line[] {
  return warnings.map((warning) => [paint('yellow', 'Warning: '), warning]);
}

/** Neighbours with the same advice get it once. */
export function problemLines(problems: readonly (Omit<Problem, 'type'> & { type: string })[]): Line[] {
  const shown = problems.slice(0, MOST_PROBLEMS);
  const lines = shown.flatMap(({ type, message, next }, at): Line[] => [
    [paint('red', `${type}: `), message],
    ...(next && next !== shown[at + 1]?.next ? [`  ${next}`] : []),
  ]);
  const more = problems.length - shown.length;
  return more > 0 ? [...lines, `... and ${more} more, which --json lists.`] : lines;
}

export type Colour = 'red' | 'green' | 'yellow' | 'cyan' | 'dim' | 'bold';

export type Span = string | { text: string; colour: Colour };

/** Colour is data until the moment of printing, so no text can bring an escape sequence of its own. */
export type Line = Span | readonly Span[];
