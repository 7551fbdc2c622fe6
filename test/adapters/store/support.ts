import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { afterEach } from '@jest/globals';
import { execa, type ResultPromise } from 'execa';
import type { Environment } from '../../../src/adapters/home.js';
import { openStore } from '../../../src/adapters/store/open.js';
import type { SecretPath, SecretStore } from '../../../src/adapters/store/secret-store.js';

export const at = (key: string, mount = 'secret'): SecretPath => ({ mount, key });

/** Opens stores that are closed after each test. */
export function storeOpener(): (env: Environment) => SecretStore {
  const opened: SecretStore[] = [];
  afterEach(() => Promise.all(opened.splice(0).map((store) => store.close())));
  return (env) => {
    const store = openStore(env);
    opened.push(store);
    return store;
  };
}

/** The whole text of the failure, which starts with its type. */
export async function failureOf(call: () => unknown): Promise<string> {
  try {
    await call();
    return 'no failure';
  } catch (error) {
    return (error as Error).message;
  }
}

/** A process that starts to write once its input is closed. */
export async function startRacer(env: Environment, ...args: string[]): Promise<{ child: ResultPromise<{}> }> {
  const child = execa(process.execPath, [fileURLToPath(new URL('racer.js', import.meta.url)), ...args], { env });
  await Promise.race([once(child.stdout, 'data'), child]);
  return { child };
}
