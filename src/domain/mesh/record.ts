// The mesh's keys and addresses as the store holds them: one record, so that one compare-and-set covers all of it.
import { z } from 'zod';
import { addressSchema } from '../address.js';
import { hostAddresses, isHostOf, rangeOf } from './range.js';

const memberSchema = z.object({
  name: z.string(),
  address: addressSchema,
  privateKey: z.string(),
  /** The key is new, and a roll has not yet brought it to every node. */
  rotating: z.literal(true).optional(),
});

export const meshRecordSchema = z.object({ formatVersion: z.literal(1), members: z.array(memberSchema) });

export type MeshRecord = z.output<typeof meshRecordSchema>;
export type MeshMember = z.output<typeof memberSchema>;

/**
 * Members keep their key, and their address while it lies in the range. Others get the first free address, in the
 * order given. The range has room for all: `meshLayoutIssues` has checked that.
 */
export function allocate(
  stored: readonly MeshMember[],
  nodes: readonly { name: string; address?: string | undefined }[],
  cidr: string,
  newKey: (name: string) => string,
): MeshMember[] {
  const range = rangeOf(cidr);
  const known = new Map(stored.map((member) => [member.name, member]));
  const kept = nodes.map(({ name, address }) => {
    const old = known.get(name)?.address;
    return address ?? (old !== undefined && isHostOf(range, old) ? old : undefined);
  });
  const taken = new Set(kept);
  const hosts = hostAddresses(range);
  const nextFree = (): string => {
    for (;;) {
      const { value } = hosts.next();
      if (value === undefined) throw new Error('A checked range is full.');
      if (!taken.has(value)) return value;
    }
  };
  return nodes
    .map(({ name }, index): MeshMember => {
      const address = kept[index] ?? nextFree();
      return { ...(known.get(name) ?? { name, privateKey: newKey(name) }), address };
    })
    .toSorted((a, b) => (a.name < b.name ? -1 : 1));
}
