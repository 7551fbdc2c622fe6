// The store's part in replacing a mesh key. The order is rotateMeshKey, prepare, rollConfig, finishMeshRotation.
import { meshRecord } from '../adapters/store/catalog.js';
import type { SecretStore } from '../adapters/store/secret-store.js';
import { newPrivateKey, publicKeyOf } from '../adapters/wireguard.js';
import type { ClusterFile } from '../cluster-file/read.js';
import { nearest } from '../cluster-file/spelling.js';
import { listOf, ProblemError } from '../domain/problems.js';
import { WIREGUARD_KEY } from '../domain/spec/mesh.js';

export interface RotationRequest {
  file: ClusterFile;
  store: SecretStore;
  node: string;
}

export interface Rotation {
  publicKey: string;
  /** An earlier rotation had made this key, and had not finished. */
  resumed: boolean;
}

function refusal(message: string, next: string): ProblemError {
  return new ProblemError({ type: 'InvalidSpec', message: `${message} No key was changed.`, next });
}

function checkNode({ file, node }: RotationRequest): void {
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
export async function rotateMeshKey(request: RotationRequest): Promise<Rotation> {
  checkNode(request);
  const { file, store, node } = request;
  let privateKey = '';
  const { written } = await meshRecord(store, file.access).update((record) => {
    const members = record?.members ?? [];
    const member = members.find(({ name }) => name === node);
    if (!member) throw refusal(`${node} has no mesh key yet.`, 'It gets its first from: firstboot prepare');
    privateKey = member.privateKey;
    if (member.rotating && WIREGUARD_KEY.test(privateKey)) return undefined;
    // A node is cut off while only some peers know its new key, and two such control planes would lose quorum.
    const other = members.find(({ name, rotating }) => rotating && name !== node && file.configKeys.has(name));
    if (other) {
      const message = `The rotation of ${other.name}'s mesh key is unfinished. No key was changed.`;
      throw new ProblemError({
        type: 'ClusterBusy',
        node: other.name,
        message,
        next: `Finish it first: firstboot mesh rotate ${other.name}`,
      });
    }
    privateKey = newPrivateKey();
    const rotated = members.map((it) => (it === member ? { ...it, privateKey, rotating: true as const } : it));
    return { formatVersion: 1, members: rotated };
  });
  return { publicKey: publicKeyOf(privateKey), resumed: !written };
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
