const UNIT_MS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
const PART = /(\d+(?:\.\d+)?)(ms|s|m|h|d)/g;
const WHOLE = new RegExp(`^(?:${PART.source})+$`);

/** Milliseconds of a duration such as `90s` or `1h30m`; NaN for other text. */
export function toMs(duration: string): number {
  const compact = duration.replace(/\s+/g, '').toLowerCase();
  if (!WHOLE.test(compact)) return Number.NaN;
  const parts = [...compact.matchAll(PART)].map(([, count, unit = '']) => Number(count) * (UNIT_MS[unit] ?? 0));
  return Math.round(parts.reduce((a, b) => a + b, 0));
}

export function formatDuration(ms: number): string {
  const seconds = Math.round(ms / 1000);
  const units: [number, string][] = [
    [Math.floor(seconds / 86_400), 'd'],
    [Math.floor(seconds / 3600) % 24, 'h'],
    [Math.floor(seconds / 60) % 60, 'm'],
    [seconds % 60, 's'],
  ];
  const first = units.findIndex(([count]) => count > 0);
  if (first < 0) return '0s';
  return units
    .slice(first, first + 2)
    .filter(([count]) => count > 0)
    .map(([count, unit]) => `${count}${unit}`)
    .join('');
}
