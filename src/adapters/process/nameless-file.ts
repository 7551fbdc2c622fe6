import { randomUUID } from 'node:crypto';
import { closeSync, constants, existsSync, openSync, unlinkSync, writeSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const O_TMPFILE = 0o20000000 | constants.O_DIRECTORY;
const FOLDER = existsSync('/dev/shm') ? '/dev/shm' : tmpdir();

function openNameless(): number {
  if (process.platform === 'linux') {
    try {
      return openSync(FOLDER, O_TMPFILE | constants.O_RDWR, 0o600);
    } catch {
      // Not every file system has O_TMPFILE.
    }
  }
  // The name is gone before the first byte is written, so a crash leaves an empty file at worst.
  const path = join(tmpdir(), `firstboot-${randomUUID()}`);
  const descriptor = openSync(path, 'wx+', 0o600);
  unlinkSync(path);
  return descriptor;
}

/** Returns the descriptor of a file that has no name and is gone when its last descriptor closes. */
export function namelessFile(content: string): number {
  const descriptor = openNameless();
  const bytes = Buffer.from(content);
  try {
    // Positioned writes leave the offset at 0, which matters where opening /dev/fd/N shares it.
    for (let done = 0; done < bytes.length;) done += writeSync(descriptor, bytes, done, bytes.length - done, done);
    return descriptor;
  } catch (error) {
    closeSync(descriptor);
    throw error;
  }
}
