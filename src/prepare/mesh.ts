import { isDeepStrictEqual } from 'node:util';
import { DRAFT_FOLDER, MESH_KEY, meshRecord } from '../adapters/store/catalog.js';
import { newSeed, privateKeyFrom, publicKeyOf } from '../adapters/wireguard.js';
import { meshEndpointOf } from '../cluster-file/to-spec.js';
import { plannedPeers, wireguardDocument } from '../domain/mesh/peers.js';
import { allocate, byName, type MeshMember, removedNames } from '../domain/mesh/record.js';
import { listOf, ProblemError, throwIfAny } from '../domain/problems.js';
import { type MeshNode, WIREGUARD_KEY } from '../domain/spec/mesh.js';
import type { Context } from './context.js';
import { keyName, type PendingWrite, readKey, textIn } from './keys.js';
import { type Past, specsOf } from './past.js';
import { checkRotatable, withRotation } from './rotate.js';

export interface MeshKeys {
  nodeOf(name: string): MeshNode;
  /** Holds the node's private key. */
  documentOf(name: string): string;
  write: PendingWrite | undefined;
}

function refuseFaults(context: Context, members: readonly MeshMember[]): void {
  const { file } = context;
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
      message: `The mesh key of ${name} in ${keyName(context, MESH_KEY)} is malformed. Nothing was changed.`,
      next: `Restore the last good version, or replace the key with: firstboot mesh rotate ${name}`,
    }));
  throwIfAny([...taken, ...malformed]);
}

function warnOfChanges(
  { warnings }: Context,
  before: (name: string) => string | undefined,
  members: readonly MeshMember[],
  rotate: string | undefined,
): void {
  const moved = members.filter(({ name, address }) => (before(name) ?? address) !== address).map(({ name }) => name);
  if (moved.length > 0) warnings.add(`The mesh address of ${listOf(moved)} has changed.`);
  for (const { name } of members.filter((member) => member.rotating && member.name !== rotate)) {
    warnings.add(
      `These configs have the new mesh key of ${name}. Its rotation is ended by: firstboot mesh rotate ${name}`,
    );
  }
}

/** The addresses that the lock file and the applied spec give each node. */
function pinnedAddresses(past: Past): Map<string, string[]> {
  const pinned = new Map<string, string[]>();
  for (const { name, mesh } of specsOf(past).flatMap(({ nodes }) => nodes))
    if (mesh?.address) pinned.set(name, [...(pinned.get(name) ?? []), mesh.address]);
  return pinned;
}

/** The file may be that of a branch, so a key ends with its node's removal from the cluster, and not from the file. */
export async function planMesh(context: Context, past: Past, rotate?: string): Promise<MeshKeys | undefined> {
  const { file, store, lockPath } = context;
  if (rotate !== undefined) checkRotatable(file, rotate);
  const { mesh, nodes } = file.content;
  if (mesh?.type !== 'wireguard') return undefined;
  const { value: record, version } = await meshRecord(store, file.access).read();
  if (!record && past.lock?.mesh?.type === 'wireguard') {
    throw new ProblemError({
      type: 'SecretMissing',
      message: `${lockPath} pins mesh keys, but ${keyName(context, MESH_KEY)} does not exist. Nothing was changed.`,
      next: 'Restore that key. To give every node a new key instead, delete the lock file and run: firstboot prepare',
    });
  }
  const removed = removedNames(past.record);
  const locked = new Set(past.lock?.nodes.map(({ name }) => name).filter((name) => file.configKeys.has(name)));
  const stored = (record?.members ?? []).filter(
    ({ name, returning }) => !removed.has(name) || returning || locked.has(name),
  );
  const known = new Map(stored.map((member) => [member.name, member]));
  const pinned = pinnedAddresses(past);
  // A seed serves one version of the record, so a key is the same in every draft and is never handed out twice.
  const seedKey = `${DRAFT_FOLDER}/mesh-${version}`;
  const seed = textIn(await readKey(context, seedKey), 'seed') ?? newSeed();
  const newKey = (name: string): string => privateKeyFrom(seed, name);
  const members = allocate(
    rotate === undefined ? stored : withRotation(file, stored, rotate, newKey(rotate)),
    nodes.map(({ name, mesh: own }) => ({ name, address: own?.address, pinned: pinned.get(name) })),
    mesh.cidr,
    newKey,
  ).map((it): MeshMember => (removed.has(it.name) && !known.has(it.name) ? { ...it, returning: true } : it));
  refuseFaults(context, members);
  warnOfChanges(context, (name) => pinned.get(name)?.[0] ?? known.get(name)?.address, members, rotate);
  const undeclared = stored
    .filter(({ name }) => !file.configKeys.has(name))
    .map(({ returning, ...it }) => (returning && removed.has(it.name) ? { ...it, returning } : it));
  const all = [...members, ...undeclared].toSorted(byName);

  const endpoints = new Map(nodes.map((node) => [node.name, meshEndpointOf(node, mesh)]));
  const planned = members.map(({ name, address, privateKey }) => ({
    name,
    address,
    privateKey,
    mesh: { address, publicKey: publicKeyOf(privateKey), endpoint: endpoints.get(name) },
  }));
  const plannedByName = new Map(planned.map((node) => [node.name, node]));
  const memberOf = (name: string): (typeof planned)[number] => {
    const member = plannedByName.get(name);
    if (!member) throw new Error('Every node of the file is a member of its mesh.');
    return member;
  };
  return {
    nodeOf: (name) => memberOf(name).mesh,
    documentOf: (name) => wireguardDocument(mesh, memberOf(name), plannedPeers({ mesh, nodes: planned }, { name })),
    write: isDeepStrictEqual(all, record?.members)
      ? undefined
      : {
          what: 'mesh',
          key: MESH_KEY,
          fields: { formatVersion: 1, members: all },
          over: version,
          reserve: { key: seedKey, fields: { seed } },
        },
  };
}
