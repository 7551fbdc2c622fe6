// How the steps of `prepare` read a cluster's keys, and say what they want written.
import { secretAt } from '../adapters/store/catalog.js';
import type { RecordState } from '../adapters/store/record.js';
import type { Context } from './context.js';

type Fields = Record<string, unknown>;
export type Keys = Pick<Context, 'store' | 'file'>;

export const STORE_CALLS_AT_ONCE = 8;

export interface StoreChange {
  what: 'secrets' | 'mesh' | 'talosconfig' | 'cni' | 'config';
  /** Under the cluster's prefix. */
  key: string;
  /** 1 for a key that is new. */
  version: number;
}

/** A write that waits until every config has been validated, and in `up` until the plan is approved. */
export interface PendingWrite extends Omit<StoreChange, 'version'> {
  fields: Fields;
  /** The key's latest version when the write was planned. */
  over: number;
  /** What is random in it. A draft stores this aside, so that the same file gives the same spec again. */
  reserve?: { key: string; fields: Fields } | undefined;
}

export function readKey({ store, file }: Keys, key: string, version?: number): Promise<RecordState<Fields>> {
  return secretAt(store, file.access, key).inspect(version);
}

/** For messages. */
export function keyName({ store, file }: Keys, key: string): string {
  return `${secretAt(store, file.access, key).name} in ${store.location}`;
}

export function textIn(read: RecordState<Fields>, ...fields: string[]): string | undefined {
  const values = read.state === 'present' ? fields.map((field) => read.value[field]) : [];
  return values.find((value): value is string => typeof value === 'string');
}
