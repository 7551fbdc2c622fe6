import { existsSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, test } from '@jest/globals';
import { sites } from '../cli/site.js';
import { clis } from '../support/cli.js';
import { scratchFolders } from '../support/folders.js';
import { startVault, type TestVault } from '../support/vault.js';
import { addConfigMap, configMaps, offlineKey } from './support.js';

const [newSite, newCli, scratch] = [sites(), clis(), scratchFolders()];
let vault: TestVault | undefined;
afterAll(() => vault?.stop());

test('the guide leads from a lost laptop and blank control planes to the cluster as it was, in another kind of store', async () => {
  const safe = scratch();
  const key = offlineKey(safe);
  const site = await newSite({ workers: 1, file: { backup: { to: safe, recipients: [key.recipient] } } });
  await site.up();
  const exported = join(safe, 'keys.age');
  expect(await site.cli.run(['store', 'export', exported])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('1 ledger record'),
  });
  addConfigMap(site, 'before');
  const { backup } = (await site.cli.run(['backup', '--json'])).json();
  site.sim.machine(site.address('cp1')).wipe();

  vault = await startVault();
  await vault.putPolicy('operator', readFileSync('deploy/operator-policy.hcl', 'utf8'));
  const laptop = newCli({ ...(await vault.createAppRole(['operator'])), VAULT_ADDR: vault.address });
  laptop.write('cluster.yaml', site.yaml);
  const run = async (...words: string[]) => {
    const result = await laptop.run(words);
    expect(result).toMatchObject({ code: 0 });
    return result.stderr + result.stdout;
  };
  await run('store', 'import', exported, '--identity', key.file, '--lock', 'cluster.lock.json');
  expect(await run('backups', '--check')).toMatch(new RegExp(`${backup.id} +\\S+ +this +good.*its hash is right`, 's'));
  expect(await laptop.run(['restore', '--snapshot', 'latest'])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('--confirm'),
  });
  expect(await run('restore', '--snapshot', 'latest', '--confirm', site.name)).toMatch(
    /old: .*Kubernetes v1\.34\.3.*This erases:\n +cp1 .*\/dev\/sda.*is healthy/s,
  );
  expect(configMaps(site)).toEqual(['before']);
  site.sim.journal.clear();
  await run('up', '--yes');
  expect([await run('verify'), site.sim.journal.changing]).toEqual([expect.stringMatching(/backup +pass/), []]);
}, 600_000);

test('an export opens only with its key, and replaces no other file', async () => {
  const { cli, yaml } = await newSite();
  const refusal = async (...words: string[]) =>
    (await cli.run(['store', ...words, '--json'])).json().error.problems[0].message;
  const [key, other] = [offlineKey(scratch()), offlineKey(scratch())];
  expect(await refusal('export', 'x.age', '--recipient', key.recipient)).toMatch(/holds nothing of/);
  expect((await cli.run(['prepare'])).code).toBe(0);
  expect(await refusal('export', 'x.age')).toMatch(/no key to encrypt/);
  expect(await refusal('export', 'cluster.yaml', '--recipient', key.recipient)).toMatch(/is not an age file/);
  expect([cli.read('cluster.yaml'), existsSync(join(cli.folder, 'x.age'))]).toEqual([yaml, false]);
  expect((await cli.run(['store', 'export', 'x.age', '--all', '--recipient', key.recipient])).code).toBe(0);
  expect(await refusal('import', 'x.age', '--identity', other.file)).toMatch(/does not open with that key/);
  cli.write('cut.age', readFileSync(join(cli.folder, 'x.age')).subarray(0, -1));
  expect(await refusal('import', 'cut.age', '--identity', key.file)).toMatch(/cut or altered/);

  rmSync(cli.env['FIRSTBOOT_HOME']!, { recursive: true });
  cli.write('windows.txt', Buffer.from(`\ufeff${readFileSync(key.file, 'utf8').replaceAll('\n', '\r\n')}`, 'utf16le'));
  expect((await cli.run(['store', 'import', 'x.age', '--identity', 'windows.txt'])).code).toBe(0);
  expect((await cli.run(['prepare', '--check'])).code).toBe(0);
}, 300_000);

test('an export of all clusters takes those in other folders, and tells of one that it cannot find', async () => {
  const site = await newSite({ file: { store: { mount: 'kv', prefix: 'teams/blue' } } });
  await site.up();
  site.cli.write('other/cluster.yaml', site.yaml.replace(site.name, 'other').replace('mount: kv', 'mount: secret'));
  expect((await site.cli.run(['prepare', 'other/cluster.yaml'])).code).toBe(0);
  const all = ['store', 'export', 'x.age', '--all', '--json', '--recipient', offlineKey(scratch()).recipient];

  const partial = await site.cli.run(all);
  expect(partial).toMatchObject({ code: 2, stderr: expect.stringMatching(`${site.name}: .*--under`) });
  // This one would lack the other cluster, which the file has.
  expect((await site.cli.run([...all, '--under', 'kv'])).stderr).toContain('was left as it is');
  const whole = await site.cli.run([...all, '--under', 'kv,secret']);
  expect([whole.code, whole.json().clusters]).toEqual([
    0,
    expect.arrayContaining([expect.objectContaining({ cluster: site.name, ledgerRecords: 1 })]),
  ]);
}, 300_000);
