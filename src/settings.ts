import type { SecretPath } from './adapters/store/secret-store.js';
import { ProblemError } from './domain/problems.js';
import { storeKeySchema } from './domain/spec/fields.js';

type Environment = Record<string, string | undefined>;

export function taskQueue(env: Environment): string {
  return env['FIRSTBOOT_TASK_QUEUE']?.trim() || 'firstboot';
}

export function ledgerPath(env: Environment): SecretPath {
  const [mount, ...rest] =
    storeKeySchema.safeParse(env['FIRSTBOOT_LEDGER_PATH']?.trim() || 'secret/talos/_ledger').data?.split('/') ?? [];
  if (mount && rest.length > 0) return { mount, key: rest.join('/') };
  const next = 'Set it like the default, secret/talos/_ledger, or unset it.';
  throw new ProblemError({
    type: 'StoreMisconfigured',
    message: 'FIRSTBOOT_LEDGER_PATH must be <mount>/<path>.',
    next,
  });
}

/** Whether the worker runs only specs that `prepare` has recorded. A misspelt value must not leave that off. */
export function requirePrepared(env: Environment): boolean {
  const value = env['FIRSTBOOT_REQUIRE_PREPARED']?.trim().toLowerCase() || 'true';
  if (value === 'true' || value === 'false') return value === 'true';
  throw new ProblemError({
    type: 'InvalidSpec',
    message: 'FIRSTBOOT_REQUIRE_PREPARED must be true or false.',
    next: 'Correct it, or unset it.',
  });
}
