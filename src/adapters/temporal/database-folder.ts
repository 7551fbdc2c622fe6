// What SQLite needs of the embedded server's folder. Its own errors name neither the disk nor the path.
import { realpath, statfs } from 'node:fs/promises';
import { nearestExisting } from '../store/durable-files.js';

const MIB = 2 ** 20;
/** A disk that fills while the database is being made leaves one that never opens. */
export const ROOM_TO_START = 16 * MIB;
export const ROOM_TO_RUN = MIB;
/** SQLite takes 512 bytes, with the names of the database and its journal. */
const LONGEST_PATH_BYTES = 480;

/** Says so, if the folder's disk has less room than this. */
export async function lackOfRoom(folder: string, bytes: number): Promise<string | undefined> {
  const disk = await nearestExisting(folder)
    .then((path) => statfs(path))
    .catch(() => undefined);
  // Some network file systems report no size, and some count no files.
  if (!disk?.blocks) return undefined;
  const free = (process.getuid?.() === 0 ? disk.bfree : disk.bavail) * disk.bsize;
  const noFiles = disk.files > 0 && disk.ffree === 0;
  if (free >= bytes && !noFiles) return undefined;
  return (
    `The disk of ${folder} is full: it has ${noFiles ? 'no inodes' : `${(free / MIB).toFixed(1)} MiB`} left, and ` +
    `the embedded Temporal server needs ${ROOM_TO_START / MIB} MiB. Free some room there, then run the same command again.`
  );
}

/** Why the server cannot start in this folder, which need not exist yet. */
export async function folderFault(folder: string): Promise<string | undefined> {
  const existing = await nearestExisting(folder).catch(() => '');
  const bytes = Buffer.byteLength((await realpath(existing).catch(() => existing)) + folder.slice(existing.length));
  if (bytes <= LONGEST_PATH_BYTES) return lackOfRoom(folder, ROOM_TO_START);
  return (
    `FIRSTBOOT_HOME is too long for the embedded Temporal server: the path of its folder has ${bytes} bytes, and ` +
    `SQLite's limit allows ${LONGEST_PATH_BYTES}. Move it to a shorter path, or set TEMPORAL_ADDRESS to a server.`
  );
}
