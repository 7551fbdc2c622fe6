// A commit's files, in a folder of their own. The repository's index and working tree are left alone.
import { existsSync } from 'node:fs';
import { rm, symlink } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { run } from './process/run.js';

const TIMEOUT_MS = 120_000;

export type Checkout =
  /** `folder` is the commit's twin of the one that was asked about. */
  | { found: true; folder: string; root: string }
  | { found: false; why: 'no git' | 'no repository' | 'no commit' | 'failed' };

/** `scratch` is an empty folder, which the caller removes. */
export async function checkOut(ref: string, folder: string, scratch: string, signal: AbortSignal): Promise<Checkout> {
  let started = true;
  const git = async (cwd: string, args: string[], env = {}): Promise<string | undefined> => {
    const result = await run('git', args, { cwd, signal, timeoutMs: TIMEOUT_MS, env: { ...process.env, ...env } });
    started = result.ended !== 'not-started';
    return result.ended === 'exit' && result.code === 0 ? result.stdout : undefined;
  };
  const [top, prefix = ''] = (await git(folder, ['rev-parse', '--show-toplevel', '--show-prefix']))?.split('\n') ?? [];
  if (!top) return { found: false, why: started ? 'no repository' : 'no git' };
  const commit = (await git(top, ['rev-parse', '--verify', '--quiet', '--end-of-options', `${ref}^{commit}`]))?.trim();
  if (!commit) return { found: false, why: 'no commit' };
  const root = join(scratch, 'tree');
  const own = { GIT_INDEX_FILE: join(scratch, 'index'), GIT_LFS_SKIP_SMUDGE: '1' };
  for (const args of [
    ['read-tree', commit],
    ['checkout-index', '--all', `--prefix=${root}/`],
  ])
    if ((await git(top, args, own)) === undefined) return { found: false, why: 'failed' };

  // No commit has what git ignores, or the content of a submodule, so those are the working tree's.
  const ignored = await git(top, ['ls-files', '-z', '--others', '--ignored', '--exclude-standard', '--directory']);
  const staged = await git(top, ['ls-files', '-z', '--stage'], own);
  const modules = (staged ?? '').split('\0').flatMap((line) => /^160000 [^\t]*\t(.*)/s.exec(line)?.[1] ?? []);
  for (const name of modules) await rm(join(root, name), { recursive: true, force: true });
  for (const name of [...modules, ...(ignored ?? '').split('\0')].map((it) => it.replace(/\/$/, ''))) {
    const path = join(root, name);
    if (name === '' || existsSync(path) || !existsSync(dirname(path))) continue;
    await symlink(join(top, name), path).catch(() => undefined);
  }
  return { found: true, folder: join(root, prefix), root };
}
