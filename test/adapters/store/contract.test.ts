import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { scratchFolders } from '../../support/folders.js';
import { startVault, type TestVault } from '../../support/vault.js';
import { at, failureOf, startRacer, storeOpener } from './support.js';

const open = storeOpener();
const home = scratchFolders()();
let vault: TestVault;
beforeAll(async () => {
  vault = await startVault('tls');
  await vault.mountKv('teams/Ops');
});
afterAll(() => vault.stop());

describe.each([
  ['the file store', () => ({ FIRSTBOOT_HOME: home })],
  ['KV v2 on Vault, under a private CA', () => vault.env()],
])('%s', (_name, env) => {
  test('a key that was never written is absent, and a folder that was never used is empty', async () => {
    expect(await open(env()).read(at('never/written'))).toEqual({ state: 'absent' });
    expect(await open(env()).list(at('never'))).toEqual([]);
  });

  test('every version reads back as it was written, through another handle', async () => {
    const first = { config: '\uFEFFa: "b"\r\n\té 🔑 <&> \u2028\n', nested: { list: [1, true, null], 2: 'y' } };
    expect(await open(env()).write(at('versions'), first, 0)).toEqual({ state: 'written', version: 1 });
    expect(await open(env()).write(at('versions'), {}, 1)).toEqual({ state: 'written', version: 2 });
    const store = open(env());
    expect(await store.read(at('versions'))).toEqual({ state: 'present', version: 2, fields: {} });
    expect(await store.read(at('versions'), 1)).toEqual({ state: 'present', version: 1, fields: first });
    expect(await store.read(at('versions'), 3)).toEqual({ state: 'absent' });
  });

  test('a write that expects any version but the latest changes nothing', async () => {
    const store = open(env());
    expect(await store.write(at('cas'), { n: 'early' }, 1)).toEqual({ state: 'conflict' });
    for (let n = 0; n < 11; n++) await store.write(at('cas'), { n }, n);
    for (const expected of [0, 9, 10, 12]) {
      expect(await store.write(at('cas'), { n: 'wrong' }, expected)).toEqual({ state: 'conflict' });
    }
    expect(await store.read(at('cas'))).toEqual({ state: 'present', version: 11, fields: { n: 10 } });
  });

  test('of twenty first writes at once, exactly one wins', async () => {
    const writes = await Promise.all(Array.from({ length: 20 }, (_, n) => open(env()).write(at('first'), { n }, 0)));
    const winners = writes.flatMap(({ state }, n) => (state === 'written' ? [n] : []));
    expect(winners).toHaveLength(1);
    expect(await open(env()).read(at('first'))).toMatchObject({ version: 1, fields: { n: winners[0] } });
  });

  test('processes that race never win the same version, and lose no write', async () => {
    const racers = await Promise.all(['a', 'b', 'c'].map((name) => startRacer(env(), 'race', name, '15')));
    for (const { child } of racers) child.stdin.end();
    const won = (await Promise.all(racers.map(({ child }) => child))).flatMap(({ stdout }) =>
      stdout.split('\n').slice(1).map(Number),
    );
    expect(won.sort((a, b) => a - b)).toEqual(Array.from({ length: 45 }, (_, n) => n + 1));
    expect(await open(env()).read(at('race'))).toHaveProperty('fields.names.length', 45);
  });

  test('a key can be a folder too, and a list shows both', async () => {
    const store = open(env());
    for (const key of ['tree/nodes/cp1', 'tree/nodes', 'tree/cni']) await store.write(at(key), { key }, 0);
    expect(await store.list(at('tree'))).toEqual(['cni', 'nodes', 'nodes/']);
    expect(await store.list(at('tree/nodes/'))).toEqual(['cp1']);
    expect(await store.list(at(''))).toContain('tree/');
    expect(await store.read(at('tree'))).toEqual({ state: 'absent' });
  });

  test('names stay text, and names that look alike stay apart', async () => {
    const names = ['a', 'A', '%41', 'a b', 'a?version=1', 'a#b', '%2e%2e', '..a', '@1.json', 'é', 'e\u0301', 'a\\b'];
    const store = open(env());
    for (const name of names) await store.write(at(`odd/${name}`), { name }, 0);
    for (const name of names) expect(await store.read(at(`odd/${name}`))).toMatchObject({ fields: { name } });
    expect(await store.list(at('odd'))).toEqual(names.toSorted());
  });

  test('a mount may have several parts, and holds its own keys', async () => {
    const store = open(env());
    await store.write(at('mounted', 'teams/Ops'), { a: 'b' }, 0);
    expect(await store.list(at('', 'teams/Ops'))).toEqual(['mounted']);
    expect(await store.read(at('mounted'))).toEqual({ state: 'absent' });
  });

  test.each(['../up', 'a/../b', 'a/./b', '/a', 'a//b', 'a/', '', 'a\nb'])('the key %j is refused', async (key) => {
    const store = open(env());
    expect(await failureOf(() => store.read(at(key)))).toMatch(/^StoreMisconfigured: .* is not a store path/);
    expect(await failureOf(() => store.write(at(key), {}, 0))).toMatch(/is not a store path/);
    expect(await failureOf(() => store.read(at('a', key)))).toMatch(/is not a store path/);
  });

  test('more reads at once than it has connections or open files each get their own answer', async () => {
    const store = open(env());
    await store.write(at('many/0'), { a: 'b' }, 0);
    const reads = await Promise.all(Array.from({ length: 200 }, (_, n) => store.read(at(`many/${n % 2}`))));
    expect(reads.map(({ state }) => state)).toEqual(reads.map((_, n) => (n % 2 ? 'absent' : 'present')));
  });

  test('the owner may read and write a key that does not exist yet', async () => {
    expect(await open(env()).permissions(at('not/yet'))).toEqual({ read: true, write: true });
  });
});

test('a server under a private CA is trusted only with that CA, and only over https', async () => {
  const failure = await failureOf(() => open({ ...vault.env(), VAULT_CACERT: '' }).read(at('a')));
  expect(failure).toMatch(/^StoreMisconfigured: .*TLS handshake.*VAULT_CACERT/);
  const plain = { ...vault.env(), VAULT_ADDR: vault.address.replace('https', 'http') };
  expect(await failureOf(() => open(plain).read(at('a')))).toMatch(/^StoreMisconfigured: .*Check the scheme/);
});
