import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { parse } from 'yaml';
import { clusterConfigs } from '../support/configs.js';
import { scratchFolders } from '../support/folders.js';
import { Exposure, Secrets } from '../support/leaks.js';

const scratch = scratchFolders();
const base64 = (text: string): string => Buffer.from(text).toString('base64');

test('the search finds a secret whole, in part, in capitals, in hex, and in base64 at any offset', () => {
  const secrets = new Secrets();
  const secret = secrets.mark('it');
  const forms = [
    `x${secret}x`,
    secret.slice(5, 17),
    secret.toUpperCase(),
    Buffer.from(secret).toString('hex'),
    ...['', 'a', 'ab'].map((before) => base64(`${before}${secret}z`)),
  ];
  expect(forms.map((form) => secrets.foundIn(form))).toEqual(forms.map(() => ['it']));
  expect(secrets.foundIn(new Secrets().mark('another'))).toEqual([]);
});

test("the search knows each of a config's keys and tokens, as stored and as PEM", () => {
  const secrets = new Secrets();
  const configs = clusterConfigs({ endpoint: '192.0.2.1' });
  const { machine, cluster } = parse(configs.config({ role: 'controlplane', legacy: true }));
  secrets.markFields('bundle', configs.secrets);
  const keys = [machine.ca, cluster.ca, cluster.aggregatorCA, cluster.serviceAccount, cluster.etcd.ca].map(
    ({ key }) => key,
  );
  const pemLines = keys.map((key) => Buffer.from(key, 'base64').toString().split('\n')[1]);
  for (const value of [
    machine.token,
    cluster.token,
    cluster.secret,
    cluster.secretboxEncryptionSecret,
    ...keys,
    ...pemLines,
  ])
    expect(secrets.foundIn(value)).not.toEqual([]);
});

test("the search finds a secret in a child's arguments and environment, in a named file that it was handed, and in a folder", async () => {
  const [secrets, exposure, folder, handed] = [new Secrets(), new Exposure(), scratch(), join(scratch(), 'handed')];
  writeFileSync(join(folder, 'left'), secrets.mark('left'));
  writeFileSync(handed, secrets.mark('handed'));
  const descriptor = openSync(handed, 'r');
  const args = ['-c', 'echo; read line', secrets.mark('argument'), '/dev/fd/3'];
  const child = spawn('/bin/sh', args, {
    env: { A: secrets.mark('variable') },
    stdio: ['pipe', 'pipe', 'ignore', descriptor],
  });
  closeSync(descriptor);
  await once(child.stdout!, 'data');
  exposure.addProcesses(process.pid);
  exposure.addFiles(folder);
  child.stdin!.end();
  await once(child, 'close');
  expect(exposure.leaks(secrets)).toEqual([
    'argument in arguments',
    'handed in file',
    'left in file',
    'variable in environment',
  ]);
});
