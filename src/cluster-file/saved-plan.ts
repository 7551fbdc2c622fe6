// The file of `plan --out`. Like a lock file it holds digests and no secret.
import { existsSync, statSync } from 'node:fs';
import { z } from 'zod';
import { at } from '../domain/config/tree.js';
import { ProblemError } from '../domain/problems.js';
import { digestSchema } from '../domain/spec/fields.js';
import { checkSpec } from '../domain/spec/parse.js';
import type { Spec } from '../domain/spec/schema.js';
import { kindOfFile, MAX_LOCK_BYTES, replaceFile } from './lock.js';
import { readText } from './text.js';

const FORMAT = 1;

const savedPlanSchema = z.object({
  /** What the run is held to. It covers the spec, so an edited file is stale. */
  digest: digestSchema,
  /** The cluster.yaml that it was made from, as the command was given it. */
  source: z.string().optional(),
  /** For people. */
  steps: z.array(z.string()),
});

export type SavedPlan = z.output<typeof savedPlanSchema> & { spec: Spec };

function refusal(path: string, fault: string, next = 'Make a new one with: firstboot plan --out <file>'): ProblemError {
  return new ProblemError({ type: 'InvalidSpec', message: `${path} ${fault}. Nothing was changed.`, next });
}

function parseJson(path: string, text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    throw refusal(path, 'is a saved plan that is cut short or is no longer valid JSON');
  }
}

export async function readSavedPlan(path: string): Promise<SavedPlan> {
  const file = await readText(path, MAX_LOCK_BYTES);
  if (!file.read) throw refusal(path, file.why);
  const content = parseJson(path, file.text);
  if (at(content, 'firstbootPlan') !== FORMAT)
    throw refusal(
      path,
      `is not a saved plan of format ${FORMAT}`,
      'Use the firstboot that wrote it, or plan again with this one.',
    );
  const [saved, check] = [savedPlanSchema.safeParse(content), checkSpec(at(content, 'spec'))];
  if (!saved.success)
    throw refusal(path, `is a saved plan whose field ${String(saved.error.issues[0]?.path[0])} is damaged`);
  if (!check.valid) throw refusal(path, 'is a saved plan whose field spec is damaged');
  return { ...saved.data, spec: check.spec };
}

/** A slip must not cost the user a cluster.yaml, so only an earlier plan or an empty file is written over. */
export async function checkPlanPath(path: string): Promise<void> {
  const stat = existsSync(path) ? statSync(path) : undefined;
  if (!stat || (stat.isFile() && (stat.size === 0 || (await kindOfFile(path)) === 'plan'))) return;
  throw refusal(path, 'exists, and is not a saved plan', 'Give --out another name.');
}

export async function writeSavedPlan(path: string, plan: SavedPlan): Promise<void> {
  const cause = await replaceFile(path, { firstbootPlan: FORMAT, ...plan });
  if (cause !== undefined)
    throw refusal(path, `cannot be written (${cause})`, 'Give --out a file in a folder that you can write.');
}
