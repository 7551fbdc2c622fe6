// cluster.lock.json: the spec as a file.
import { randomUUID } from 'node:crypto';
import { rename, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { z } from 'zod';
import { errorCode } from '../adapters/error-code.js';
import { at, listAt } from '../domain/config/tree.js';
import { ProblemError } from '../domain/problems.js';
import { checkSpec } from '../domain/spec/parse.js';
import { type Spec, specSchema } from '../domain/spec/schema.js';
import { Coercer } from './coerce.js';
import { flawError, flawOf } from './source.js';
import { MIB, readText } from './text.js';
import { parseTree } from './parse-tree.js';
import { plainValue } from './tree.js';

/** A spec's own limit is on its compact form, which indentation and UTF-16 multiply. */
export const MAX_LOCK_BYTES = 4 * MIB;

/** A saved plan is known by this key, even where the rest of it has been cut off. */
const PLAN_MARK = '"firstbootPlan"';

export function lockPathOf(clusterFilePath: string): string {
  return join(dirname(clusterFilePath), 'cluster.lock.json');
}

/** Throws a ProblemError of type InvalidSpec that holds every error, each with its file, line and column. */
export async function readSpecFile(path: string): Promise<Spec> {
  const file = await readText(path, MAX_LOCK_BYTES);
  if (!file.read) {
    throw new ProblemError({
      type: 'InvalidSpec',
      message: `${path} ${file.why}.`,
      next: 'Write it with: firstboot prepare',
    });
  }
  const { tree, flaws } = parseTree(file.text);
  if (!tree) {
    const advised = flaws.slice(0, 1).map((flaw) => {
      const cause = flaw.message.includes('YAML') ? 'this is not valid JSON' : flaw.message;
      return { ...flaw, message: `${cause}. Correct it, or write it again with: firstboot prepare` };
    });
    throw flawError(path, advised);
  }
  const reader = new Coercer();
  const guide = z.toJSONSchema(specSchema, { io: 'input', unrepresentable: 'any' });
  const check = checkSpec(reader.read({ at: tree.at, value: tree }, [guide], []));
  const all = [
    ...flaws,
    ...reader.flaws,
    ...(check.valid ? [] : check.issues.map((issue) => flawOf(reader.fields, issue))),
  ];
  if (!check.valid || all.length > 0) throw flawError(path, all);
  return check.spec;
}

/** A lock file is JSON whose nodes all have a configDigest. Where the content does not tell, the name does. */
export async function kindOfFile(path: string): Promise<'lock' | 'cluster' | 'plan'> {
  const file = await readText(path, MAX_LOCK_BYTES);
  if (file.read && file.text.includes(PLAN_MARK)) return 'plan';
  if (file.read && !file.text.trimStart().startsWith('{') && !/\.json$/i.test(path)) return 'cluster';
  const tree = file.read ? parseTree(file.text).tree : undefined;
  const content = tree && plainValue(tree);
  const nodes = listAt(content, 'nodes');
  if (nodes.length > 0 && nodes.every((node) => at(node, 'configDigest') !== undefined)) return 'lock';
  const renders = at(content, 'talosVersion') !== undefined || nodes.some((node) => at(node, 'config') !== undefined);
  return !renders && /\.json$/i.test(path) ? 'lock' : 'cluster';
}

/** A reader sees the old file or the new one, never a part. Returns the cause of a failure. */
export async function replaceFile(path: string, content: object): Promise<string | undefined> {
  const draft = `${path}.${randomUUID()}.tmp`;
  try {
    await writeFile(draft, `${JSON.stringify(content, undefined, 2)}\n`, { flag: 'wx', flush: true });
    await rename(draft, path);
    return undefined;
  } catch (error) {
    await rm(draft, { force: true }).catch(() => undefined);
    return errorCode(error) ?? 'no cause given';
  }
}

export async function writeSpecFile(path: string, spec: Spec): Promise<void> {
  const cause = await replaceFile(path, spec);
  if (cause === undefined) return;
  throw new ProblemError({
    type: 'InvalidSpec',
    message: `${path} cannot be written (${cause}). The configs are stored.`,
    next: 'Make its folder writable, then run: firstboot prepare',
  });
}
