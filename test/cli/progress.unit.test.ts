import { expect, test } from '@jest/globals';
import type { Output } from '../../src/cli/terminal/output.js';
import { Progress } from '../../src/cli/terminal/progress.js';
import type { RunStatus } from '../../src/domain/status.js';

function after(nodes: number) {
  const lines: string[] = [];
  const out = { live: false, erase() {}, note: (...more: string[]) => lines.push(...more) };
  const progress = new Progress(out as unknown as Output, false);
  progress.show({
    cluster: 'lab',
    phase: 'health',
    waitingFor: 'the checks',
    startedAt: new Date().toISOString(),
    nodes: Array.from({ length: nodes }, (_, index) => ({ name: `w${index}`, phase: 'converged' })),
  } as RunStatus);
  lines.length = 0;
  return { progress, lines };
}

test('a run of a few nodes is asked how each has ended', () => {
  expect(after(20).progress.doneWithoutNodes()).toBeUndefined();
});

test('a large run that has succeeded ends with one line, and waits for nothing', () => {
  const { progress, lines } = after(21);
  progress.end(progress.doneWithoutNodes());
  expect(lines).toEqual([expect.stringMatching(/^\[\w+\] lab: done$/)]);
});
