import { writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, test } from '@jest/globals';
import { armor, Encrypter, generateIdentity, identityToRecipient } from 'age-encryption';
import { execa } from 'execa';
import { scratchFolders } from '../support/folders.js';

const scratch = scratchFolders();

test("sops can ask on the terminal for an age key's passphrase, for one file at a time", async () => {
  const cwd = scratch();
  const identity = await generateIdentity();
  const encrypter = new Encrypter();
  encrypter.setPassphrase('open sesame');
  encrypter.setScryptWorkFactor(10);
  writeFileSync(join(cwd, 'key.age'), armor.encode(await encrypter.encrypt(`${identity}\n`)));
  writeFileSync(join(cwd, 'secret.yaml'), 'token: hunter2\n');
  await execa('sops', ['encrypt', '--in-place', '--age', await identityToRecipient(identity), 'secret.yaml'], { cwd });
  writeFileSync(
    join(cwd, 'decrypt.mjs'),
    `import { readFileSync } from 'node:fs';
     import { decryptSops } from ${JSON.stringify(resolve('dist/adapters/sops.js'))};
     const text = readFileSync('secret.yaml', 'utf8');
     console.log(JSON.stringify(await Promise.all([decryptSops(text, 'a'), decryptSops(text, 'b')])));`,
  );
  // script gives the command a terminal, and types what it reads.
  const env = { HOME: cwd, GNUPGHOME: cwd, SOPS_AGE_KEY_FILE: 'key.age', NODE: process.execPath, SHELL: '/bin/sh' };
  const terminal = execa('script', ['-qec', '"$NODE" decrypt.mjs', '/dev/null'], { cwd, env });
  let [screen, answered] = ['', 0];
  terminal.stdout.on('data', (chunk: Buffer) => {
    screen += chunk.toString();
    for (; answered < screen.split('Enter passphrase').length - 1; answered++) terminal.stdin.write('open sesame\n');
  });
  expect((await terminal).stdout).toContain('["token: hunter2\\n","token: hunter2\\n"]');
  expect(answered).toBe(2);
});
