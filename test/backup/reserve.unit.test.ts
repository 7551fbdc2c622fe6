import { expect, test } from '@jest/globals';
import { removeUnlessChosen, reserveBackup } from '../../src/activities/backup/reserve.js';
import type { ActivityContext } from '../../src/activities/runtime/context.js';
import { FileStore } from '../../src/adapters/store/file-store.js';
import type { SecretStore } from '../../src/adapters/store/secret-store.js';
import { scratchFolders } from '../support/folders.js';
import fc from 'fast-check';

const scratch = scratchFolders();
const place = { store: { mount: 'secret', prefix: 'talos/lab' } };
const stepOn = (store: Partial<SecretStore>): ActivityContext =>
  ({ store, runId: 'run', now: () => 0 }) as ActivityContext;
const choose = (step: ActivityContext, id: string) => reserveBackup(step, place, { id, location: 'here' });

test('in any order of their calls, a restore that has found its backup keeps it through two retentions', async () => {
  const outcomes = new Set<boolean>();
  await fc.assert(
    fc.asyncProperty(fc.scheduler(), async (order) => {
      const real = new FileStore(scratch());
      const turn = () => order.schedule(Promise.resolve());
      const step = stepOn({
        read: (...args) => turn().then(() => real.read(...args)),
        write: (...args) => turn().then(() => real.write(...args)),
      });
      const held = new Set(['a', 'b']);
      const prune = (runId: string) =>
        removeUnlessChosen({ ...step, runId }, place, ['a', 'b'], (id) => turn().then(() => void held.delete(id)));
      const restore = choose(step, 'a').then(
        () => held.has('a'),
        () => false,
      );
      const [found] = await order.waitFor(Promise.all([restore, prune('one'), prune('two')]));
      outcomes.add(found);
      expect([...held]).toEqual(found ? ['a'] : []);
    }),
    { seed: 1, numRuns: 25 },
  );
  expect(outcomes.size).toBe(2);
}, 60_000);

test('a backup is refused while it is being removed, and can be chosen once that has failed', async () => {
  const step = stepOn(new FileStore(scratch()));
  const removal = removeUnlessChosen(step, place, ['a'], async () => {
    await expect(choose(step, 'a')).rejects.toThrow(/is being removed/);
    throw new Error('denied');
  });
  await expect(removal).rejects.toThrow('denied');
  await choose(step, 'a');
  expect(await removeUnlessChosen(step, place, ['a', 'b'], async () => {})).toEqual(['b']);
  await choose(step, 'c');
  expect(await removeUnlessChosen(step, place, ['a'], async () => {})).toEqual(['a']);
});
