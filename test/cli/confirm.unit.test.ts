import { expect, test } from '@jest/globals';
import { agreesTo, checkConfirmation } from '../../src/cli/session/confirm.js';
import { Screen } from './screen.js';

const erasing = { cluster: 'lab', command: 'destroy' } as const;

test("a plan that erases is approved by the cluster's name", async () => {
  const out = new Screen('lab');
  expect(await agreesTo({ out }, erasing)).toBe(true);
  expect(out.lines).toEqual(["Type the cluster's name to go on:"]);
});

test.each(['', 'y', 'yes', 'LAB'])('the answer "%s" is refused', async (answer) => {
  expect(await agreesTo({ out: new Screen(answer) }, erasing)).toBe(false);
});

test('a missing or wrong --confirm is refused, and a terminal gives no second chance', () => {
  expect(() => checkConfirmation({ out: new Screen() }, { cluster: 'lab', confirm: undefined })).toThrow(
    expect.objectContaining({ next: 'To go on, add: --confirm lab' }),
  );
  expect(() => checkConfirmation({ out: new Screen('lab') }, { cluster: 'lab', confirm: 'prod' })).toThrow(
    "not the cluster's name",
  );
});
