import type { Figures } from './stack.js';

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[Math.floor((sorted.length - 1) / 2)]! + sorted[Math.floor(sorted.length / 2)]!) / 2;
}

const rounded = (value: number): string =>
  String(Math.abs(value) >= 100 ? Math.round(value) : Number(value.toPrecision(3)));

/** One line for each figure: the median, and the range where runs differ. */
export function report(runs: readonly Figures[]): string {
  return Object.keys(runs[0] ?? {})
    .map((name) => {
      const values = runs.map((run) => run[name]!);
      const [least, most] = [Math.min(...values), Math.max(...values)].map(rounded);
      return `  ${name.padEnd(46)}${rounded(median(values)).padStart(7)}${least === most ? '' : `  (${least} to ${most})`}`;
    })
    .join('\n');
}
