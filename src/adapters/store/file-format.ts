import { z } from 'zod';
import { sha256 } from '../digest.js';
import { misconfigured } from './problems.js';

const FORMAT = 1;
export const FORMAT_FILE = 'format.json';
export const FORMAT_TEXT = `${JSON.stringify({ format: FORMAT })}\n`;
const LONGEST_FILE_NAME = 255;

/** Capitals and all but ASCII are escaped too, since some file systems fold case or normalise Unicode. */
export function folderName(part: string): string {
  const name = part.replace(/^\.|[^a-z0-9._-]/gu, (char) => Buffer.from(char).toString('hex').replace(/../g, '%$&'));
  if (name.length > LONGEST_FILE_NAME) {
    throw misconfigured(`The name "${part}" is too long for the file store.`, 'Use a shorter name in the spec.');
  }
  return name;
}

/** Undefined for a name that the store does not make, such as a version file or a file manager's own. */
export function partOf(name: string): string | undefined {
  try {
    const part = decodeURIComponent(name);
    return folderName(part) === name ? part : undefined;
  } catch {
    return undefined;
  }
}

/** No folder name holds `@`, so a key can be a folder as well. */
export function versionFileName(version: number): string {
  return `@${version}.json`;
}

export function versionOf(fileName: string): number | undefined {
  const digits = /^@([1-9]\d*)\.json$/.exec(fileName)?.[1];
  return digits === undefined ? undefined : Number(digits);
}

/** 0 where there is no version file. */
export function latestVersion(names: readonly string[]): number {
  return names.reduce((latest, name) => Math.max(latest, versionOf(name) ?? 0), 0);
}

export function encodeVersion(fields: Record<string, unknown>): string {
  const checksum = sha256(JSON.stringify(fields));
  return `${JSON.stringify({ format: FORMAT, writtenAt: new Date().toISOString(), checksum, fields })}\n`;
}

const formatted = z.looseObject({ format: z.int().positive() });
const versionFile = z.object({ checksum: z.string(), fields: z.record(z.string(), z.unknown()) });

function damaged(file: string): never {
  throw misconfigured(`The file store's ${file} is damaged. It was left as it is.`, 'Restore it from a backup.');
}

/** Returns the file's content, once it is known to be in a format that this release reads. */
export function checkFormat(text: string, file: string): unknown {
  let content: unknown;
  try {
    content = JSON.parse(text);
  } catch {
    // The parser's message quotes the text.
    damaged(file);
  }
  const { format } = formatted.safeParse(content).data ?? damaged(file);
  if (format > FORMAT) {
    throw misconfigured(
      `The file store's ${file} has format ${format}, and this release reads format ${FORMAT}. It was left as it is.`,
      'Upgrade firstboot.',
    );
  }
  return content;
}

export function decodeVersion(text: string, file: string): Record<string, unknown> {
  const { checksum, fields } = versionFile.safeParse(checkFormat(text, file)).data ?? damaged(file);
  return checksum === sha256(JSON.stringify(fields)) ? fields : damaged(file);
}

const dated = z.object({ writtenAt: z.iso.datetime() });

export function writtenAt(text: string, file: string): number {
  return Date.parse((dated.safeParse(checkFormat(text, file)).data ?? damaged(file)).writtenAt);
}
