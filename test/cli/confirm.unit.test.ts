import { expect, test } from '@jest/globals';
import { checkConfirmation, confirmLoss } from '../../src/cli/session/confirm.js';
import { Screen } from './screen.js';

const loss = {
  erases: [{ name: 'w1', address: '192.0.2.21', what: '/dev/sda' }],
  consequences: ['It cannot be undone.'],
};
const shown = ['This erases:', '  w1 (192.0.2.21)  /dev/sda', 'It cannot be undone.'];
const unconfirmed = { cluster: 'lab', confirm: undefined };

test('a terminal is shown the loss, and then asked for the name', async () => {
  const out = new Screen('lab');
  await confirmLoss({ out }, unconfirmed, loss);
  expect(out.lines).toEqual([...shown, "Type the cluster's name to go on:"]);
});

test.each(['', 'y', 'yes', 'LAB'])('the answer "%s" is refused', async (answer) => {
  await expect(confirmLoss({ out: new Screen(answer) }, unconfirmed, loss)).rejects.toThrow("not the cluster's name");
});

test('--confirm answers for a job, whose log still shows the loss', async () => {
  const out = new Screen();
  await confirmLoss({ out }, { cluster: 'lab', confirm: 'lab' }, loss);
  expect(out.lines).toEqual(shown);
});

test('a missing or wrong --confirm is refused, and a terminal gives no second chance', async () => {
  await expect(confirmLoss({ out: new Screen() }, unconfirmed, loss)).rejects.toMatchObject({
    next: 'To go on, add: --confirm lab',
  });
  expect(() => checkConfirmation({ out: new Screen('lab') }, { cluster: 'lab', confirm: 'prod' })).toThrow(
    "not the cluster's name",
  );
});
