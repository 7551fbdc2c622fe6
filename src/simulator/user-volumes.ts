// The volumes that a config's UserVolumeConfig and RawVolumeConfig documents ask for.
import { at, list, text, type Fields } from './data.js';

export interface WantedVolume {
  /** Its id, which is also its partition's label. */
  label: string;
  /** A CEL expression. */
  selector: string;
  /** It fills its disk, with no partition table. */
  wholeDisk: boolean;
  filesystem: string;
  /** Every key is salted with a secret in STATE. One key that is not opens the volume without it. */
  lockedToState: boolean;
}

const PREFIXES: Record<string, string> = { UserVolumeConfig: 'u-', RawVolumeConfig: 'r-' };

/** A user volume of the type `directory` lies on EPHEMERAL, and is left out. */
export function wantedVolumes(documents: Fields[]): WantedVolume[] {
  return documents.flatMap((document) => {
    const prefix = PREFIXES[text(document, 'kind')];
    const type = text(document, 'volumeType');
    if (!prefix || type === 'directory') return [];
    const keys = list(document, 'encryption.keys');
    const plain = prefix === 'r-' ? '' : text(document, 'filesystem.type').replace('ext4', 'extfs') || 'xfs';
    return {
      label: prefix + text(document, 'name'),
      selector: text(document, 'provisioning.diskSelector.match'),
      wholeDisk: type === 'disk',
      filesystem: keys.length > 0 ? 'luks' : plain,
      lockedToState: keys.length > 0 && keys.every((key) => at(key, 'lockToState') === true),
    };
  });
}
