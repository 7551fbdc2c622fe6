import type { Role } from '../domain/spec/fields.js';
import type { Variables } from './variables.js';

export type SourceKind = 'talhelper' | 'topf' | 'talm' | 'talosctl';

export interface SourceOptions {
  /** The folder of the rendered configs, in place of the tool's default. */
  rendered?: string | undefined;
  secrets?: string | undefined;
  /** talhelper's variable files, in place of its defaults. */
  envFiles?: readonly string[] | undefined;
  /** For a `talosctl gen config` folder: `IP` or `NAME=IP`. */
  controlPlanes?: readonly string[] | undefined;
  workers?: readonly string[] | undefined;
  env: Readonly<Record<string, string | undefined>>;
}

/** A network link as a tool's file or a config declares it. */
export interface Link {
  mac: string | undefined;
  addresses: string[];
  vips: string[];
  dhcp: boolean;
  /** Whether it is selected by a MAC in a way that gives no single one, as a pattern does. */
  vague: boolean;
}

/** What a tool's file says of a machine's image, under the names of cluster.yaml. */
export interface ImageFacts {
  platform?: string | undefined;
  secureBoot?: boolean | undefined;
  installImage?: string | undefined;
}

export interface InventoryNode {
  image?: ImageFacts | undefined;
  /** Its entry in talhelper's list, which may stand for several machines. */
  index?: number;
  /** Its file in a talm project. */
  nodeFile?: string;
  name: string;
  role: Role;
  /** As the file has it, which may be a DNS name or nothing. */
  address: string | undefined;
  /** Where its rendered config is, or will be. */
  config: string;
  links: Link[];
}

/** What each tool's files come to. Paths are as they open from the working folder. */
export interface Inventory {
  kind: SourceKind;
  source: string;
  cluster: string;
  endpoint?: string | undefined;
  talosVersion?: string | undefined;
  kubernetesVersion?: string | undefined;
  nodes: InventoryNode[];
  secrets: string | undefined;
  talosconfig: string | undefined;
  renderCommand?: string | undefined;
  /** Values that the user keeps encrypted. */
  hidden: string[];
  variables?: Variables;
  /** talm leaves what it keeps encrypted out of its node files. */
  omitsSecrets?: boolean;
  /** These two matter only while the tool goes on rendering. */
  unapplied?: string[];
  lacksSecrets?: string | undefined;
  notes: string[];
  toDo: string[];
}
