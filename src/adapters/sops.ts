import PQueue from 'p-queue';
import { ProblemError } from '../domain/problems.js';
import { run } from './process/run.js';
import { missingProgram } from './programs/missing.js';

type SopsFormat = 'yaml' | 'json' | 'dotenv' | 'binary';

/** Someone may have to fetch a hardware token. */
const TIMEOUT_MS = 300_000;
/** Two prompts at once would share what is typed. */
const oneAtATime = new PQueue({ concurrency: 1 });

/** sops leaves an encrypted MAC in every file, in whichever format. */
export function isSopsEncrypted(text: string): boolean {
  return /^sops_mac=ENC\[/m.test(text) || (/(^|")sops"?\s*:/m.test(text) && /\bmac"?\s*:\s*"?ENC\[/.test(text));
}

/** A file whose name sops does not know, such as `talosconfig`, is wrapped whole in JSON under `data`. */
function formatOf(text: string): SopsFormat {
  if (/^sops_mac=/m.test(text)) return 'dotenv';
  if (/^\s*\{\s*"data":\s*"ENC\[[^"]*",\s*"sops":/.test(text)) return 'binary';
  return text.trimStart().startsWith('{') ? 'json' : 'yaml';
}

// sops's own messages can quote the file, so only its exit code is passed on.
const CAUSES: Record<number, [cause: string, next: string]> = {
  128: ['none of its keys is at hand', 'Give sops the key, as with SOPS_AGE_KEY_FILE, and try again.'],
  51: ['it was edited after it was encrypted', 'Restore the file, and change it only with: sops edit'],
};

/** The plaintext, which touches no disk. `name` is for messages. */
export async function decryptSops(text: string, name: string, signal?: AbortSignal): Promise<string> {
  const format = formatOf(text);
  const args = ['--decrypt', '--input-type', format, '--output-type', format, { secret: text }];
  // sops finds its keys through many variables: age's, GnuPG's and each cloud's.
  const options = { timeoutMs: TIMEOUT_MS, signal, env: process.env, mayPrompt: true };
  const result = await oneAtATime.add(() => run('sops', args, options), { throwOnTimeout: true });
  if (result.ended === 'exit' && result.code === 0) return result.stdout;
  if (result.ended === 'not-started') {
    const message = `${name} is encrypted, and sops is not on PATH. Nothing was changed.`;
    throw missingProgram('sops', message, 'Install sops and try again.');
  }
  const [cause, next] = (result.ended === 'exit' ? CAUSES[result.code] : undefined) ?? [
    result.ended === 'exit' ? `it exited with code ${result.code}` : 'it did not finish',
    `See its reason with: sops decrypt ${name} > /dev/null`,
  ];
  throw new ProblemError({
    type: 'SecretMissing',
    message: `sops cannot decrypt ${name}: ${cause}. Nothing was changed.`,
    next,
  });
}
