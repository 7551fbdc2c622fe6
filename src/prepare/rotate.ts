// The store's part in replacing a mesh key. A draft with `rotate` has the new key, and applyCluster rolls it out.
import { meshRecord } from '../adapters/store/catalog.js';
import type { SecretStore } from '../adapters/store/secret-store.js';
import { publicKeyOf } from '../adapters/wireguard.js';
import type { ClusterFile } from '../cluster-file/read.js';
import { nearest } from '../cluster-file/spelling.js';
import type { MeshMember } from '../domain/mesh/record.js';
import { listOf, ProblemError } from '../domain/problems.js';
import { WIREGUARD_KEY } from '../domain/spec/mesh.js';

export interface RotationRequest {
  file: ClusterFile;
  store: SecretStore;
  node: string;
}

function refusal(message: string, next: string): ProblemError {
  return new ProblemError({ type: 'InvalidSpec', message: `${message} No key was changed.`, next });
}

export function checkRotatable(file: ClusterFile, node: string): void {
  if (file.content.mesh?.type !== 'wireguard') {
    throw refusal(`${file.path} has no mesh of type wireguard.`, 'Only those have keys that firstboot keeps.');
  }
  const names = file.content.nodes.map(({ name }) => name);
  if (names.includes(node)) return;
  const meant = nearest(node, names);
  throw refusal(
    `${file.path} has no such node. It has ${listOf(names)}.`,
    `Run: firstboot mesh rotate ${meant ?? '<node>'}`,
  );
}

/** The key and the mark that it is new are one write, so a repeat after any interruption finds the same key. */
export function withRotation(
  file: ClusterFile,
  members: readonly MeshMember[],
  node: string,
  privateKey: string,
): readonly MeshMember[] {
  const member = members.find(({ name }) => name === node);
  if (!member) throw refusal(`${node} has no mesh key yet.`, 'It gets its first from: firstboot prepare');
  if (member.rotating && WIREGUARD_KEY.test(member.privateKey)) return members;
  // A node is cut off while only some peers know its new key, and two such control planes would lose quorum.
  const other = members.find(({ name, rotating }) => rotating && name !== node && file.configKeys.has(name));
  if (!other) return members.map((it) => (it === member ? { ...it, privateKey, rotating: true } : it));
  throw new ProblemError({
    type: 'ClusterBusy',
    node: other.name,
    message: `The rotation of ${other.name}'s mesh key is unfinished. No key was changed.`,
    next: `Finish it first: firstboot mesh rotate ${other.name}`,
  });
}

export async function isRotating({ file, store, node }: RotationRequest): Promise<boolean> {
  const { value } = await meshRecord(store, file.access).read();
  return value?.members.find(({ name }) => name === node)?.rotating ?? false;
}

/** Call once the roll has brought `publicKey` to every node. A later rotation, with another key, stays unfinished. */
export async function finishMeshRotation({
  file,
  store,
  node,
  publicKey,
}: RotationRequest & { publicKey: string }): Promise<void> {
  await meshRecord(store, file.access).update((record) => {
    const members = record?.members ?? [];
    const member = members.find(({ name }) => name === node);
    if (!member?.rotating || !WIREGUARD_KEY.test(member.privateKey) || publicKeyOf(member.privateKey) !== publicKey)
      return undefined;
    const { rotating: _, ...finished } = member;
    return { formatVersion: 1, members: members.map((it) => (it === member ? finished : it)) };
  });
}
