import { accessSync, constants, statSync } from 'node:fs';
import { delimiter, resolve } from 'node:path';

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** The full path of a program, given its name or a path to it. */
export function findOnPath(program: string, searchPath: string = process.env['PATH'] ?? ''): string | undefined {
  const folders = program.includes('/') ? ['.'] : searchPath.split(delimiter).filter(Boolean);
  return folders.map((folder) => resolve(folder, program)).find(isExecutable);
}
