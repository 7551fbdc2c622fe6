// A backup is restored with the pins of its time, so `prepare` must know them before it prunes the store.
import type { BackupTarget } from '../../adapters/backup/port.js';
import { digestOfValue } from '../../adapters/digest.js';
import { mapBounded } from '../../adapters/each.js';
import { backupPins } from '../../adapters/store/catalog.js';
import type { Pin } from '../../adapters/store/pinned.js';
import { pinsIn } from '../../adapters/store/references.js';
import type { Spec } from '../../domain/spec/schema.js';
import type { ActivityContext } from '../runtime/context.js';
import { collecting } from '../runtime/poll.js';
import { idsIn, readBackup, readOwner } from './listing.js';

const READS_AT_ONCE = 8;

interface Backing {
  step: ActivityContext;
  spec: Spec;
  idHash: string;
  target: BackupTarget;
}

/** Call it before the manifest that holds `applied` is written. It also forgets the pins of backups that are gone. */
export async function notePins({ step, spec, idHash, target }: Backing, applied: unknown): Promise<void> {
  const owner = await readOwner(step, { cluster: spec.cluster, idHash });
  const sizes = await target.list();
  const read = await mapBounded(idsIn(sizes), READS_AT_ONCE, (id) =>
    collecting([], () => readBackup(target, sizes, id, owner)),
  );
  const pins = [...read.map((it) => it?.manifest?.spec), applied].flatMap((it) => pinsIn(it) ?? []);
  const allRead = read.every((it) => it && it.entry.state !== 'unreadable');
  await backupPins(step.store, spec).update((noted) => {
    // A manifest that cannot be read now may be one whose pins were noted earlier, or never.
    if (!allRead && !noted) return undefined;
    const earlier = noted?.locations[target.location] ?? [];
    const kept = distinct(allRead ? pins : [...earlier, ...pins]);
    if (noted && digestOfValue(kept) === digestOfValue(earlier)) return undefined;
    return { formatVersion: 1, locations: { ...noted?.locations, [target.location]: kept } };
  });
}

function distinct(pins: readonly Pin[]): Pin[] {
  const byName = new Map(pins.map((pin) => [`${pin.digest} ${pin.key} ${pin.version}`, pin]));
  return [...byName].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, pin]) => pin);
}
