import { expect, test } from '@jest/globals';
import { renderDetails } from '../../src/domain/status.js';

test("a node's name stays text in the web UI's details", () => {
  const node = { name: '<img src=x> [a](b) *c*', address: '192.0.2.11', role: 'worker', phase: 'pending', since: '' };
  expect(renderDetails({ workflow: 'firstBoot', phase: 'nodes', nodes: [node], problems: [] })).toContain(
    String.raw`\<img src=x\> \[a\](b) \*c\*`,
  );
});
