import type { Hardware } from '../identity.js';
import type { Problem } from '../problems.js';
import type { Spec, SpecNode } from '../spec/schema.js';
import type { ClusterAccess, Member } from '../spec/views.js';
import type { ReportTo } from '../status.js';
import type { Component } from '../upgrade/components.js';
import type { RollAction } from './types.js';

/** What a cluster has got as far as, and so what a changed node is expected to return to. */
export interface Gates {
  etcd: boolean;
  ready: boolean;
  /** Kubernetes did not answer before the roll, so the change may be what mends it, and only at the last node. */
  apiDown?: boolean | undefined;
}

/** What is done to a node between its drain and its return. `sendOnly` leaves the return to a later job. */
export type NodeCall =
  | { kind: 'config'; sendOnly: boolean }
  | { kind: 'kubernetes'; components: Component[] }
  /** With `lastTry`, a node that returns as it was has failed, also where no reply showed that it got the call. */
  | { kind: 'talos'; from: string; to: string; lastTry?: boolean };

/** One change of one configured node: the input of `changeNode`, and of each of its activities. */
export interface ChangeJob {
  access: ClusterAccess & Pick<Spec, 'kubeconfig'>;
  settings: Spec['roll'];
  /** The control planes whose votes the guard counts. */
  controlPlanes: Member[];
  gates: Gates;
  /** Whether etcd and the kubelets talk over a WireGuard mesh. */
  onMesh: boolean;
  node: SpecNode & Member;
  /** The machine that the plan showed. No other gets a call. */
  hardware?: Hardware | undefined;
  kubernetesName?: string | undefined;
  mayBeRenamed: boolean;
  drain: boolean;
  call: NodeCall;
  /** Set where `node.configDigest` is that of a config on the way to this pin. The images come from the node itself. */
  stage?: { pin: string; held: Component[] } | undefined;
  /** The roll pauses after this node. */
  pause?: true | undefined;
}

export type TalosJob = ChangeJob & { call: Extract<NodeCall, { kind: 'talos' }> };

/** Whether the job leaves the node's return to a later one. */
export function sendsOnly({ call }: ChangeJob): boolean {
  return call.kind === 'config' && call.sendOnly;
}

/** The node with the digest of its pin. */
export function pinnedNode({ node, stage }: ChangeJob): SpecNode {
  return stage ? { ...node, configDigest: stage.pin } : node;
}

export type WatchedJob = ChangeJob & { reportTo: ReportTo };

/** A node that fails is an outcome, so that the others of its batch are still reported. */
export type ChangeOutcome = { name: string } & ({ action: RollAction } | { problems: Problem[] });
