import { readFile } from 'node:fs/promises';
import { packageFile } from '../adapters/package-file.js';
import { posix } from 'node:path';
import { ledgerPath } from '../settings.js';
import { type Call, UsageError } from './session/call.js';
import type { Outcome } from './session/outcome.js';
import { accessOfSource, readSource } from './session/target.js';

const FILES = new Map([
  ['worker', 'policy.hcl'],
  ['operator', 'operator-policy.hcl'],
  ['reader', 'reader-policy.hcl'],
  ['rotation', 'rotation-policy.hcl'],
]);

/** Prints one of the policies in deploy/, held to one cluster's mount and prefix. */
export async function policy(call: Call): Promise<Outcome> {
  const [role = '', file] = call.args;
  const name = FILES.get(role);
  if (!name)
    throw new UsageError(
      'The role must be worker, operator, reader or rotation.',
      'For example: firstboot store policy worker',
    );
  const { cluster, store } = accessOfSource(await readSource(file));
  const ledger = ledgerPath(call.env);
  const fleet = await readFile(packageFile(`deploy/${name}`), 'utf8');
  const folders = { '+': { mount: store.mount, key: store.prefix }, _ledger: ledger };
  const rules = fleet
    .slice(fleet.indexOf('\n\n'))
    .replace(/"secret\/(\w+)\/talos\/(\+|_ledger)\//g, (_, endpoint: string, folder: keyof typeof folders) => {
      const { mount, key } = folders[folder];
      return `"${posix.join(mount, endpoint, key)}/`;
    })
    .replace(/^path "secret\/config"(.*)$/m, (_, rest: string) =>
      [...new Set([store.mount, ledger.mount])].map((mount) => `path "${mount}/config"${rest}`).join('\n'),
    )
    .replace(
      '"secret/metadata/talos/"',
      () => `"${posix.join(store.mount, 'metadata', posix.dirname(store.prefix))}/"`,
    );
  const text = `# The ${role} of the firstboot cluster ${cluster}.${rules}`;
  return { json: { cluster, role, policy: text }, raw: text };
}
