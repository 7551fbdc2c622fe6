import { readFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { openStore } from '../../src/adapters/store/open.js';
import { parseSpec } from '../../src/domain/spec/parse.js';
import { commitRotation } from '../../src/prepare/rotation/commit.js';
import { draftRotation } from '../../src/prepare/rotation/draft.js';
import { prune } from '../../src/prepare/prune.js';
import { watching } from './watched.js';

const watch = watching();

test('a rotation under the shipped policies leaks no key, old or new, and leaves no old bundle or config behind', async () => {
  const it = await watch(() => ({ running: true, workers: 1, spec: { backup: false, roll: { allowDowntime: true } } }));
  const { lab, secrets } = it;
  await lab.put('secrets', { secrets: lab.configs.secrets });
  await lab.boot();
  const login = async (...names: string[]) => {
    for (const name of names)
      await watch.vault().putPolicy(name, readFileSync(new URL(`../../deploy/${name}.hcl`, import.meta.url), 'utf8'));
    return openStore({ ...watch.vault().env(), VAULT_TOKEN: undefined, ...(await watch.vault().createAppRole(names)) });
  };
  const [operator, rotator, spec] = [
    await login('operator-policy'),
    await login('operator-policy', 'rotation-policy'),
    parseSpec(lab.spec),
  ];
  await expect(draftRotation(operator, spec)).rejects.toThrow('denies this login');
  const next = await commitRotation(rotator, spec, (await draftRotation(rotator, spec)).id);
  secrets.markFields('the new bundle', (await lab.get('secrets')).secrets);

  expect(await it.run('rotateSecrets', { spec, confirm: lab.name })).toMatchObject({ rebooted: ['cp1', 'w1'] });
  it.exposure.add('record', JSON.stringify(await lab.get('nodes/.rotation')));
  expect(await it.leaks()).toEqual([]);

  lab.spec.nodes = next.nodes;
  await lab.boot();
  expect(await prune(operator, next, { now: Date.now() + 15 * 86_400_000 })).toEqual([]);
  const { store } = lab.service;
  expect([(await store.read(lab.path('secrets'), 1)).state, await store.list(lab.path('nodes/.pinned'))]).toEqual([
    'deleted',
    next.nodes.map(({ configDigest }) => configDigest).toSorted(),
  ]);
  await Promise.all([operator.close(), rotator.close()]);
});
