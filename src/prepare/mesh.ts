import { MESH_KEY } from '../adapters/store/catalog.js';
import type { StoreRead } from '../adapters/store/secret-store.js';
import { newPrivateKey, publicKeyOf } from '../adapters/wireguard.js';
import { meshEndpointOf } from '../cluster-file/to-spec.js';
import { plannedPeers, wireguardDocument } from '../domain/mesh/peers.js';
import { allocate, type MeshMember, meshRecordSchema } from '../domain/mesh/record.js';
import { listOf, ProblemError, throwIfAny } from '../domain/problems.js';
import { type MeshNode, WIREGUARD_KEY } from '../domain/spec/mesh.js';
import type { Context } from './context.js';
import type { PendingWrite, Shelf } from './shelf.js';

export interface MeshKeys {
  nodeOf(name: string): MeshNode;
  /** Holds the node's private key. */
  documentOf(name: string): string;
  write: PendingWrite | undefined;
}

async function readMembers(shelf: Shelf): Promise<{ members: MeshMember[]; over: StoreRead }> {
  const over = await shelf.read(MESH_KEY);
  if (over.state === 'deleted') throw shelf.deleted(MESH_KEY, "the mesh's keys and addresses");
  if (over.state === 'absent') return { members: [], over };
  const record = meshRecordSchema.safeParse(over.fields);
  if (record.success) return { members: record.data.members, over };
  throw new ProblemError({
    type: 'InvalidConfig',
    message: `${shelf.name(MESH_KEY)} is not a mesh record that this firstboot knows. It was left as it is.`,
    next: 'Restore its last good version, or upgrade firstboot.',
  });
}

function meshWrite(members: readonly MeshMember[], over: StoreRead): PendingWrite {
  return { what: 'mesh', key: MESH_KEY, fields: { formatVersion: 1, members }, over };
}

function refuseFaults({ file, shelf }: Context, members: readonly MeshMember[]): void {
  const owners = new Map<string, string>();
  const taken = members.flatMap(({ name, address }) => {
    const owner = owners.get(address) ?? name;
    owners.set(address, owner);
    if (owner === name) return [];
    const index = file.content.nodes.findIndex((node) => node.mesh?.address === address);
    const message = `${address} would be the mesh address of both ${owner} and ${name}: choose a free one`;
    return [file.problemAt({ path: index < 0 ? ['mesh'] : ['nodes', index, 'mesh', 'address'], message })];
  });
  const malformed = members
    .filter((member) => !WIREGUARD_KEY.test(member.privateKey))
    .map(({ name }) => ({
      type: 'InvalidConfig' as const,
      node: name,
      message: `The mesh key of ${name} in ${shelf.name(MESH_KEY)} is malformed. Nothing was changed.`,
      next: `Restore the last good version, or replace the key with: firstboot mesh rotate ${name}`,
    }));
  throwIfAny([...taken, ...malformed]);
}

function warnOfChanges({ warnings }: Context, stored: readonly MeshMember[], members: readonly MeshMember[]): void {
  const before = new Map(stored.map((member) => [member.name, member.address]));
  const moved = members
    .filter(({ name, address }) => (before.get(name) ?? address) !== address)
    .map(({ name }) => name);
  if (moved.length > 0) warnings.add(`The mesh address of ${listOf(moved)} has changed.`);
  for (const { name } of members.filter((member) => member.rotating)) {
    warnings.add(
      `These configs have the new mesh key of ${name}. Its rotation is ended by: firstboot mesh rotate ${name}`,
    );
  }
}

/** `wasPinned` says that the lock file has mesh keys, which the store must then have too. */
export async function planMesh(context: Context, wasPinned: boolean): Promise<MeshKeys | undefined> {
  const { file, shelf, lockPath } = context;
  const { mesh, nodes } = file.content;
  if (mesh?.type !== 'wireguard') return undefined;
  const { members: stored, over } = await readMembers(shelf);
  if (over.state === 'absent' && wasPinned) {
    throw new ProblemError({
      type: 'SecretMissing',
      message: `${lockPath} pins mesh keys, but ${shelf.name(MESH_KEY)} does not exist. Nothing was changed.`,
      next: 'Restore that key. To give every node a new key instead, delete the lock file and run: firstboot prepare',
    });
  }
  const members = allocate(
    stored,
    nodes.map(({ name, mesh: own }) => ({ name, address: own?.address })),
    mesh.cidr,
    newPrivateKey,
  );
  refuseFaults(context, members);
  warnOfChanges(context, stored, members);

  const endpoints = new Map(nodes.map((node) => [node.name, meshEndpointOf(node, mesh)]));
  const planned = members.map(({ name, address, privateKey }) => ({
    name,
    address,
    privateKey,
    mesh: { address, publicKey: publicKeyOf(privateKey), endpoint: endpoints.get(name) },
  }));
  const byName = new Map(planned.map((node) => [node.name, node]));
  const memberOf = (name: string): (typeof planned)[number] => {
    const member = byName.get(name);
    if (!member) throw new Error('Every node of the file is a member of its mesh.');
    return member;
  };
  return {
    nodeOf: (name) => memberOf(name).mesh,
    documentOf: (name) => wireguardDocument(mesh, memberOf(name), plannedPeers({ mesh, nodes: planned }, { name })),
    write: JSON.stringify(members) === JSON.stringify(stored) ? undefined : meshWrite(members, over),
  };
}
