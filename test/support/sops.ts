import { execFileSync } from 'node:child_process';
import { generateIdentity, identityToRecipient } from 'age-encryption';

export interface Sops {
  /** What lets sops decrypt. */
  env: { SOPS_AGE_KEY: string };
  /** In place. Returns the path. */
  encrypt(path: string, ...flags: string[]): string;
  set(path: string, key: string, value: unknown): void;
}

/** The real sops, with a key of its own. */
export async function sopsWithKey(): Promise<Sops> {
  const env = { SOPS_AGE_KEY: await generateIdentity() };
  const recipient = await identityToRecipient(env.SOPS_AGE_KEY);
  const sops = (...args: string[]): unknown => execFileSync('sops', args, { env: { ...process.env, ...env } });
  return {
    env,
    encrypt(path, ...flags) {
      sops('encrypt', '--in-place', '--age', recipient, ...flags, path);
      return path;
    },
    set: (path, key, value) => void sops('set', path, key, JSON.stringify(value)),
  };
}
