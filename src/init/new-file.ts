// Writing a cluster.yaml line by line, so that each field can have its comment.
import { lstat, open, rm } from 'node:fs/promises';
import { parseDocument } from 'yaml';
import { errorCode } from '../adapters/error-code.js';
import { ProblemError } from '../domain/problems.js';

const UNPRINTABLE = /[\p{C}\u2028\u2029]/gu;

/** A YAML value that reads back as this very text. */
export function scalar(text: string): string {
  const readsBack = (version: '1.1' | '1.2'): boolean =>
    parseDocument(text, { version, logLevel: 'silent' }).toJS() === text;
  if (/^[\w./][\w./:@+-]*(?<!:)$/.test(text) && !/^\d+(:\d+)+$/.test(text) && readsBack('1.1') && readsBack('1.2'))
    return text;
  const escaped = (character: string): string => `\\U${(character.codePointAt(0) ?? 0).toString(16).padStart(8, '0')}`;
  return JSON.stringify(text).replace(UNPRINTABLE, escaped);
}

/** Text from a machine or another tool's file, fit for a comment or a terminal. */
export function oneLine(text: string, most = 200): string {
  const line = text.replace(UNPRINTABLE, ' ').replace(/\s+/g, ' ').trim();
  return line.length > most ? `${line.slice(0, most).replace(UNPRINTABLE, '')}...` : line;
}

/** A comment, folded at spaces. */
export function comment(text: string, indent = ''): string[] {
  const lines = oneLine(text, 2000).match(/\S.{0,110}(?=\s|$)|\S+/g) ?? [];
  return lines.map((line) => `${indent}# ${line}`);
}

function taken(path: string): ProblemError {
  const next = 'Name another file with --output PATH, or remove this one first.';
  return new ProblemError({ type: 'InvalidSpec', message: `${path} exists, and was left as it is.`, next });
}

/** Fails before any slow work. `createFile` has the last word. */
export async function refuseExisting(path: string): Promise<void> {
  if (await lstat(path).catch(() => undefined)) throw taken(path);
}

export async function createFile(path: string, text: string): Promise<void> {
  let created = false;
  try {
    const file = await open(path, 'wx');
    created = true;
    await file.writeFile(text).finally(() => file.close());
  } catch (error) {
    if (created) await rm(path, { force: true });
    const code = errorCode(error) ?? 'no cause given';
    if (code === 'EEXIST') throw taken(path);
    const why = code === 'ENOENT' ? 'its folder does not exist' : code;
    const next = 'Name a file in a folder that you can write to, with --output PATH.';
    throw new ProblemError({ type: 'InvalidSpec', message: `${path} cannot be written (${why}).`, next });
  }
}
