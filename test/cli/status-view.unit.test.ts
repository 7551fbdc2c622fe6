import { expect, test } from '@jest/globals';
import { statusLines } from '../../src/cli/terminal/status-view.js';
import { plain } from '../../src/cli/terminal/text.js';
import type { NodeStatus, RunStatus } from '../../src/domain/status.js';

const START = '2026-01-01T00:00:00.000Z';
const NOW = Date.parse(START) + 75_000;

function statusOf(count: number, special: Record<number, Partial<NodeStatus>>): RunStatus {
  const nodes = Array.from({ length: count }, (_, n): NodeStatus => {
    return { name: `w${n}`, address: '127.0.0.9', role: 'worker', phase: 'converged', since: START, ...special[n] };
  });
  return { workflow: 'firstBoot', cluster: 'lab', phase: 'nodes', startedAt: START, nodes, problems: [] };
}

test('a thousand nodes fit the screen, with those that failed or wait on show and the rest counted', () => {
  const status = statusOf(1000, { 700: { phase: 'failed' }, 999: { phase: 'installing', waitingFor: 'its API' } });
  const lines = statusLines(status, NOW, { columns: 120, rows: 10 }).map(plain);
  expect(lines.length).toBeLessThan(10);
  expect(lines.slice(-3)).toEqual([
    '  w700  127.0.0.9  worker  failed',
    '  w999  127.0.0.9  worker  installing  1m15s  waiting for its API',
    '  and 994 more: 994 converged',
  ]);
});

test('a narrow terminal keeps the reason and drops the address, and a reason stays on one line', () => {
  const status = statusOf(1, { 0: { phase: 'booting', waitingFor: 'a\nb\u001b[2J' } });
  expect(statusLines(status, NOW, { columns: 60, rows: 24 }).map(plain)).toEqual([
    'lab  firstBoot  nodes  1m15s',
    '  w0  booting  1m15s  waiting for a b\\u001b[2J',
  ]);
});
