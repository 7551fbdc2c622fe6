import { valuesAt, settingsAt } from '../config/setting.js';
import type { SpecNode } from '../spec/schema.js';
import type { Role } from '../spec/fields.js';
import { type Component, type Images, imagesOf } from './components.js';
import type { RunningImage } from './installer.js';

/** The images that a config names. */
export interface Named {
  installer: string | undefined;
  images: Images;
  /** Otherwise etcd's version follows Talos's. */
  pinsEtcd: boolean;
}

/** A config on the way to the pin: the pin, with these components at the images that the node has. */
export interface Held {
  held: Component[];
  digest: string;
}

/** What a configured node runs, and what its live config and its pin name. */
export interface NodeSoftware extends Pick<SpecNode, 'name' | 'address' | 'role' | 'mode'> {
  running: RunningImage;
  live: Named;
  pinned: Named;
  /** The config that it gets before the Kubernetes stages, and whether that is a change. Missing without stages. */
  first?: (Held & { changes: boolean }) | undefined;
  /** By stage. */
  stages: (Held | undefined)[];
  /** An earlier run stopped during this node's upgrade. */
  resumed?: 'talos' | 'kubernetes' | undefined;
  /** The installer that is on its disk, or may be, and has not been booted. */
  owesRebootFor?: string | undefined;
}

export function namedIn(documents: readonly unknown[], role: Role): Named {
  return {
    installer: settingsAt(documents, 'UnattendedInstallConfig.installer.image', 'machine.install.image')[0]?.value,
    images: imagesOf(documents, role),
    pinsEtcd: valuesAt(documents, 'cluster.etcd.image').some(Boolean),
  };
}
