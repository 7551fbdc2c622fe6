import type { Figures } from './stack.js';

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[Math.floor((sorted.length - 1) / 2)]! + sorted[Math.floor(sorted.length / 2)]!) / 2;
}

/** A ratio just over 1 gets a fourth digit, since its target has three. */
const rounded = (value: number): string =>
  String(Math.abs(value) >= 100 ? Math.round(value) : Number(value.toPrecision(value >= 1 && value < 2 ? 4 : 3)));

function column(values: readonly number[]): string {
  const [least, most] = [Math.min(...values), Math.max(...values)].map(rounded);
  return `${rounded(median(values)).padStart(7)}${least === most ? '' : `  (${least} to ${most})`}`.padEnd(28);
}

/** One line for each figure: the median, and the range where runs differ; then the other build's, and their ratio. */
export function report(runs: readonly Figures[], others: readonly Figures[] = []): string {
  const lines = Object.keys(runs[0] ?? {}).map((name) => {
    const [ours = [], theirs = []] = [runs, others].map((list) => list.map((run) => run[name]!));
    const beside = theirs.length > 0 ? column(theirs) + rounded(median(ours) / median(theirs)) : '';
    return `  ${name.padEnd(46)}${column(ours)}${beside}`.trimEnd();
  });
  const heading = `${''.padEnd(48)}${'this build'.padEnd(28)}${'the other build'.padEnd(28)}ratio`;
  return [...(others.length > 0 ? [heading] : []), ...lines].join('\n');
}
