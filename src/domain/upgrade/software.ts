import { isNode, parseAllDocuments } from 'yaml';
import { settingsAt, valuesAt } from '../config/setting.js';
import { at, isMap, mainDocument, textAt } from '../config/tree.js';
import type { Role } from '../spec/fields.js';
import type { SpecNode } from '../spec/schema.js';
import { type Component, type Images, imagesOf, SECTIONS } from './components.js';
import type { Outlook } from './installer-config.js';
import { releaseOfImage, type RunningImage } from './installer.js';

/** The images that a config names. */
export interface Named {
  installer: string | undefined;
  images: Images;
  /** Otherwise etcd's version follows Talos's. */
  pinsEtcd: boolean;
  /** The version in the tag of that image, and the names of etcd's `experimental-` flags. */
  etcd?: { version: string | undefined; experimental: string[] };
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
  /** Present where it does not run its pin's installer. */
  outlook?: Outlook;
}

export function namedIn(documents: readonly unknown[], role: Role): Named {
  const etcd = at(mainDocument(documents), 'cluster.etcd');
  const flags = at(etcd, 'extraArgs');
  return {
    installer: settingsAt(documents, 'UnattendedInstallConfig.installer.image', 'machine.install.image')[0]?.value,
    images: imagesOf(documents, role),
    pinsEtcd: valuesAt(documents, 'cluster.etcd.image').some(Boolean),
    etcd: {
      version: releaseOfImage(textAt(etcd, 'image')),
      experimental: Object.keys(isMap(flags) ? flags : {}).filter((it) => /^experimental-[a-z-]{1,80}$/.test(it)),
    },
  };
}

/**
 * The pinned config, with these components at the images that the node has. Only those values are replaced, since
 * YAML that is written out again may mean something else to Talos. Undefined where one is not written in its own place.
 */
export function holdBack(pinned: string, held: readonly Component[], live: Images): string | undefined {
  if (held.length === 0) return pinned;
  const documents = parseAllDocuments(pinned, { uniqueKeys: false, logLevel: 'silent' });
  const edits = held.flatMap((component) => {
    const [kind, path] = SECTIONS[component];
    const own = documents.find((it) => it.get('kind') === kind)?.get('image', true);
    const main = documents.find((it) => !it.has('kind') && it.has('machine'));
    const value = own ?? main?.getIn([...path.split('.'), 'image'], true);
    return isNode(value) && value.range ? [{ range: value.range, image: live[component] ?? '' }] : [];
  });
  if (edits.length < held.length) return undefined;
  return edits
    .toSorted((a, b) => b.range[0] - a.range[0])
    .reduce((text, { range: [start, end], image }) => {
      // A block scalar ends with its line.
      const lineEnd = text[end - 1] === '\n' ? '\n' : '';
      return text.slice(0, start) + JSON.stringify(image) + lineEnd + text.slice(end);
    }, pinned);
}
