// record.ts and branches/record.ts make the histories. They are never recorded again to make this pass.
import { readdirSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from '@jest/globals';
import { DefaultLogger, Runtime, Worker } from '@temporalio/worker';
import * as workflows from '../../src/workflows/index.js';
import { SCRIPTS } from './branches/index.js';
import { anonymous } from './scrub.js';

const FOLDER = fileURLToPath(new URL('histories', import.meta.url));
const BUNDLE = fileURLToPath(new URL('../../dist/workflow-bundle.js', import.meta.url));
const texts = new Map(
  readdirSync(FOLDER, { recursive: true, encoding: 'utf8' })
    .filter((name) => name.endsWith('.json'))
    .map((name) => [name, readFileSync(join(FOLDER, name), 'utf8')]),
);
const startOf = (text: string) => JSON.parse(text).events[0].workflowExecutionStartedEventAttributes;

Runtime.install({
  logger: new DefaultLogger('ERROR', () => {}),
  telemetryOptions: { logging: { filter: { core: 'ERROR', other: 'ERROR' }, forward: {} } },
});

/** The error of each history that does not replay against the built workflows. */
async function replayErrors(histories: [name: string, text: string][]): Promise<Record<string, string>> {
  const inputs = histories.map(([, text]) => ({ workflowId: startOf(text).workflowId, history: JSON.parse(text) }));
  const errors: Record<string, string> = {};
  let index = 0;
  for await (const { error } of Worker.runReplayHistories({ workflowBundle: { codePath: BUNDLE } }, inputs)) {
    if (error) errors[histories[index]![0]] = `${error.name}: ${error.message}`;
    index += 1;
  }
  expect(index).toBe(histories.length);
  return errors;
}

test('every recorded history replays', async () => {
  expect(await replayErrors([...texts])).toEqual({});
});

test('every workflow type has a history', () => {
  const recorded = new Set([...texts.values()].map((text) => startOf(text).workflowType.name));
  expect(Object.keys(workflows).filter((type) => !recorded.has(type))).toEqual([]);
});

test('every scripted branch has a history, and each one that is cancelled has another from while it was open', () => {
  const wanted = Object.entries(SCRIPTS).flatMap(([name, { ends }]) =>
    ends === 'CANCELLED' ? [`${name}-open`, `${name}-cancelled`] : [name],
  );
  const recorded = new Set([...texts.keys()].map((path) => basename(path, '.json')));
  expect(wanted.filter((name) => !recorded.has(name))).toEqual([]);
});

test('the replay notices a history in which another step was taken', async () => {
  const [, text] = [...texts].find(([name]) => name.endsWith('first-boot-success.json'))!;
  const changed: [string, string][] = [
    ['activity', text.replace('"name":"checkHealth"', '"name":"awaitCni"')],
    ['child', text.replaceAll('"name":"provisionNode"', '"name":"provisionGroup"')],
  ];
  const violation = expect.stringContaining('DeterminismViolationError');
  expect(await replayErrors(changed)).toEqual({ activity: violation, child: violation });
});

test('no history names the machine that recorded it', () => {
  for (const text of texts.values()) {
    expect(anonymous(JSON.parse(text))).toEqual(JSON.parse(text));
    expect(text).not.toMatch(/\d@[a-z]/i);
  }
});
