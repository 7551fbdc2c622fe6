// The mesh's keys and addresses as the store holds them: one record, so that one compare-and-set covers all of it.
import { z } from 'zod';
import { addressSchema } from '../address.js';
import type { AppliedRecord } from '../applied.js';
import { hostAddresses, isHostOf, rangeOf } from './range.js';

const memberSchema = z.object({
  name: z.string(),
  address: addressSchema,
  privateKey: z.string(),
  /** The key is new, and a roll has not yet brought it to every node. */
  rotating: z.literal(true).optional(),
  /** The key was made after a node of this name was removed, so that removal does not end it. */
  returning: z.literal(true).optional(),
});

export const meshRecordSchema = z.object({ formatVersion: z.literal(1), members: z.array(memberSchema) });

export type MeshRecord = z.output<typeof meshRecordSchema>;
export type MeshMember = z.output<typeof memberSchema>;

/**
 * Members keep their key, and their address while it lies in the range: the one in `pinned`, or else the stored one.
 * Others get the first free address, in the order given. A stored member that `nodes` lacks may still be running, so its
 * address is given away only when no other is left. The range has room for all: `meshLayoutIssues` has checked that.
 */
export function allocate(
  stored: readonly MeshMember[],
  nodes: readonly { name: string; address?: string | undefined; pinned?: readonly string[] | undefined }[],
  cidr: string,
  newKey: (name: string) => string,
): MeshMember[] {
  const range = rangeOf(cidr);
  const known = new Map(stored.map((member) => [member.name, member]));
  const kept = new Map<string, string>();
  const taken = new Set<string>();
  // Two branches can have given one address to two nodes, and the node that is pinned to it keeps it.
  const keep = (name: string, addresses: readonly string[] = []): void => {
    const address = addresses.find((it) => isHostOf(range, it) && !taken.has(it));
    if (address === undefined || kept.has(name)) return;
    kept.set(name, address);
    taken.add(address);
  };
  const unchosen = nodes.filter(({ address }) => address === undefined);
  for (const { name, pinned } of unchosen) keep(name, pinned);
  for (const { name } of unchosen) keep(name, [known.get(name)?.address ?? []].flat());
  for (const { address } of nodes) if (address !== undefined) taken.add(address);

  const declared = new Set(nodes.map(({ name }) => name));
  const reserved = new Set(stored.filter(({ name }) => !declared.has(name)).map(({ address }) => address));
  const free = (function* () {
    for (const address of hostAddresses(range)) if (!taken.has(address) && !reserved.has(address)) yield address;
    for (const address of reserved) if (!taken.has(address) && isHostOf(range, address)) yield address;
  })();
  return nodes
    .map(({ name, address: chosen }): MeshMember => {
      const address = chosen ?? kept.get(name) ?? free.next().value;
      if (address === undefined) throw new Error('A checked range is full.');
      return { ...(known.get(name) ?? { name, privateKey: newKey(name) }), address };
    })
    .toSorted(byName);
}

export function byName(a: MeshMember, b: MeshMember): number {
  return a.name < b.name ? -1 : 1;
}

/** The names of the nodes that have been removed from the cluster, and have not joined it again. */
export function removedNames(record: AppliedRecord | undefined): Set<string> {
  const present = new Set([...(record?.members ?? []).map(({ name }) => name), ...(record?.replacing ?? [])]);
  return new Set(record?.departed?.map(({ name }) => name).filter((name) => !present.has(name)));
}
