// Nodes that are out of service, and a cluster that is shut down.
import type { AppliedRecord, HeldNode } from './applied.js';
import type { ControlPlaneEvidence } from './etcd.js';
import type { KnownNode } from './plan/steps.js';
import { label, nodeProblem, type Problem } from './problems.js';
import { shellWord } from './shell-word.js';
import type { Spec } from './spec/schema.js';
import type { NodeRef } from './spec/views.js';

/** A hold outlasts an edit of its node's name or address. */
export function holdOf<Held extends NodeRef>(held: readonly Held[] | undefined, node: NodeRef): Held | undefined {
  return held?.find(({ name, address }) => name === node.name || address === node.address);
}

export function withoutHold(record: AppliedRecord, node: NodeRef): AppliedRecord {
  const held = record.held?.filter((it) => !holdOf([it], node));
  return { ...record, held: held?.length ? held : undefined };
}

/** In a cluster that is shut down, `start` then waits for the node and uncordons it with the others. */
export function withReleased(record: AppliedRecord, node: KnownNode): AppliedRecord {
  const shutdown = record.shutdown && {
    ...record.shutdown,
    nodes: [...record.shutdown.nodes.filter((it) => !holdOf([node], it)), { ...node }],
    cordoned: [...new Set([...record.shutdown.cordoned, ...kubernetesNamesOf([node])])],
  };
  return { ...withoutHold(record, node), shutdown };
}

/** A snapshot is from before the shutdown, and a restore brings back every control plane. */
export function afterRestore(record: AppliedRecord): AppliedRecord {
  const held = record.held?.filter(({ role }) => role === 'worker');
  return { ...record, shutdown: undefined, held: held?.length ? held : undefined };
}

/** The declared nodes that are held, as the spec has them now. */
export function heldNodes({ nodes }: Spec, applied: AppliedRecord | undefined): HeldNode[] {
  return nodes.flatMap(({ name, address, role }) => {
    const hold = holdOf(applied?.held, { name, address });
    return hold ? { ...hold, name, address, role, kubernetesName: hold.kubernetesName ?? hold.name } : [];
  });
}

export function heldWarning(node: NodeRef): string {
  return `${label(node)} is held, and counts as absent. Put it back with: firstboot release ${shellWord(node.name)}`;
}

export function shutDownProblem({ cluster, shutdown }: AppliedRecord): Problem {
  return {
    type: 'ClusterBusy',
    message: `${cluster} has been shut down since ${shutdown?.since}.`,
    next: 'Power its machines on, and run: firstboot start',
  };
}

export function kubernetesNamesOf(held: readonly Pick<HeldNode, 'name' | 'kubernetesName'>[] = []): string[] {
  return held.map(({ name, kubernetesName = name }) => kubernetesName);
}

/** What to do about a node that does not come back. */
export function adviceOnAbsence(command: string, { name }: NodeRef): string {
  const word = shellWord(name);
  return command === 'start'
    ? `Power it on, and look at its console. To go on without it, run: firstboot hold ${word}. Then run: firstboot start`
    : `Power it on, and look at its console. Then run: firstboot release ${word}. If it is dead or erased, run: firstboot replace ${word}`;
}

export function notStartedProblem(evidence: string): Problem {
  return {
    type: 'EtcdUnresolved',
    message: `${evidence} The cluster still counts as shut down.`,
    next: 'Power on every control plane, and run: firstboot start. If the endpoint is one that is dead, use firstboot replace. If most have lost their data, run: firstboot restore --snapshot latest',
  };
}

/** The file has given the node another address, to which only `up` moves it. */
export function movedProblem(node: NodeRef, evidence: string, at: string): Problem {
  const next = `For now, set its address back to ${at} in the file. If it is dead, run: firstboot replace ${shellWord(node.name)}`;
  return nodeProblem('ConfigDrift', node, `${evidence} at ${at}`, next);
}

export function releaseOrReplace({ name }: NodeRef): string {
  const word = shellWord(name);
  return `Run: firstboot release ${word}, or if it is dead: firstboot replace ${word}. Then start again.`;
}

/** What a held control plane gives in place of its evidence. */
export const IS_HELD = 'it is held';

/** Where a held control plane's vote is missed, bringing it back takes its release. */
export function releaseAdvice(evidence: readonly ControlPlaneEvidence[]): string | undefined {
  const held = evidence.find((it) => it.state === 'unknown' && it.reason === IS_HELD);
  return held && `Run: firstboot release ${shellWord(held.name)}. Then start again.`;
}
