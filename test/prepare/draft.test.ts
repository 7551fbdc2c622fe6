import { expect, test } from '@jest/globals';
import { openStore } from '../../src/adapters/store/open.js';
import { DraftStore } from '../../src/prepare/draft.js';
import { parseSpec } from '../../src/domain/spec/parse.js';
import { scratchFolders } from '../support/folders.js';

const scratch = scratchFolders();
const at = (key: string) => ({ mount: 'secret', key: `talos/lab/${key}` });
const configDigest = 'a'.repeat(64);

test('a draft moves no stored key, stores only what a run reads, and is stored once', async () => {
  const real = openStore({ FIRSTBOOT_HOME: scratch() });
  const keys = ['nodes/cp1', 'nodes/w1', 'cni', 'mesh', 'talosconfig'];
  for (const key of keys) await real.write(at(key), { text: 'pinned' }, 0);
  const spec = parseSpec({
    cluster: 'lab',
    cni: { manifestKey: 'cni', manifestDigest: configDigest },
    nodes: [
      { name: 'cp1', role: 'controlplane', address: '127.0.0.9', configDigest, configVersion: 1 },
      { name: 'w1', role: 'worker', address: '127.0.0.10', configDigest, configVersion: 2 },
    ],
  });

  const draft = new DraftStore(real);
  for (const key of ['nodes/w1', 'cni', 'mesh']) await draft.write(at(key), { text: 'edited' }, 1);
  expect([await draft.read(at('cni')), await draft.read(at('cni'), 1)]).toMatchObject([
    { version: 2, fields: { text: 'edited' } },
    { version: 1, fields: { text: 'pinned' } },
  ]);
  await draft.publish(spec);
  expect(await draft.publish(spec)).toMatchObject({
    drafts: 2,
    spec: {
      talosconfigKey: 'talosconfig',
      cni: { manifestKey: 'nodes/.plan/cni' },
      nodes: [
        { configKey: 'nodes/cp1', configVersion: 1 },
        { configKey: 'nodes/.plan/nodes/w1', configVersion: 1 },
      ],
    },
  });
  for (const key of keys) expect(await real.read(at(key))).toMatchObject({ version: 1, fields: { text: 'pinned' } });
  expect(await real.list(at('nodes/.plan'))).toEqual(['cni', 'nodes/']);
});
