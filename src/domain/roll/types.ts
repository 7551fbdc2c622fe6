import type { ConfigDiff } from '../config/diff.js';
import type { PeerChanges } from '../mesh/peers.js';
import type { SpecNode } from '../spec/schema.js';
import type { NodeRef } from '../spec/views.js';

/**
 * `live`: applied without a reboot. `try`: the same, but saved only if the node still answers. `reboot`: saved, and the
 * node is rebooted. `stage`: saved for its next reboot. `staged`: that is done already, so nothing is sent.
 * `finish`: it runs its pin, but an earlier roll stopped before it was seen to be back, or was uncordoned.
 */
export type Effect = 'live' | 'try' | 'reboot' | 'stage' | 'staged' | 'finish';

/** What rollConfig would do to one node. */
export interface NodeChange extends ConfigDiff {
  mode: SpecNode['mode'];
  effect: Effect;
  /** Whether this roll will reboot it. */
  reboot: boolean;
  /** Present where that is all. */
  rebootOnly?: true;
  /** An earlier roll stopped at this node. */
  resumed: boolean;
  /** Present for a control plane whose etcd is not healthy. */
  ailing?: true;
  /** Present where a gate fails, and its turn may be what mends that. */
  suspect?: true;
  /** Present where the change may give it another name in Kubernetes. */
  renames?: true;
  /** Present where a key changes in a mesh that carries the cluster's traffic: its own, or a peer's. */
  rekey?: 'own' | 'peer' | undefined;
  /** Present where it gets another Talos, another Kubernetes, or both. */
  upgrade?: 'talos' | 'kubernetes' | 'both';
  /** Present where its mesh peers change. `more` counts those left out of the lists. */
  peers?: PeerChanges & { more: number };
}

/** `staged` has not converged: the node runs its old config until it reboots. `skipped` is work for firstBoot. */
export type RollAction = 'unchanged' | 'updated' | 'rebooted' | 'upgraded' | 'staged' | 'skipped';

/** The result of rollConfig. */
export interface RollResult {
  cluster: string;
  nodes: (NodeRef & { action: RollAction })[];
  /** Whether every configured node runs its pin. While one is staged, firstBoot refuses it as ConfigDrift. */
  converged: boolean;
  /** Present only where there is one. */
  warnings?: string[];
}
