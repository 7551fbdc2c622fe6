// What a rotation replaces, and in which order. Nodes in two neighbouring stages work together, and both accept the
// credentials that the store holds during the later one.
import type { Role } from '../spec/fields.js';

export const STAGES = [
  'accept-talos',
  'issue-talos',
  'drop-talos',
  'accept-kubernetes',
  'restart',
  'issue-kubernetes',
  'drop-kubernetes',
  'drop-keys',
] as const;

export type Stage = (typeof STAGES)[number];

export const PARTS = ['talos', 'kubernetes'] as const;

export type Part = (typeof PARTS)[number];

export interface SecretKind {
  part: Part;
  title: string;
  /** The stages in which the new one is accepted, in which it comes into use, and in which the old one is dropped. */
  stages: readonly [Stage, Stage, Stage];
  /** What whoever has the old one can do for as long as it stays. */
  opens: string;
}

export const SECRET_KINDS = {
  talosCa: {
    part: 'talos',
    title: 'the Talos CA',
    stages: ['accept-talos', 'issue-talos', 'drop-talos'],
    opens: 'administer every machine, and read its keys',
  },
  // trustd takes one token, and Talos 1.12 and 1.13 take another only at a boot.
  talosToken: {
    part: 'talos',
    title: "the machines' join token",
    stages: ['restart', 'restart', 'restart'],
    opens: "get a node's server certificate",
  },
  kubernetesCa: {
    part: 'kubernetes',
    title: 'the Kubernetes CA',
    stages: ['accept-kubernetes', 'issue-kubernetes', 'drop-kubernetes'],
    opens: 'administer Kubernetes',
  },
  kubernetesToken: {
    part: 'kubernetes',
    title: "the kubelets' bootstrap token",
    stages: ['accept-kubernetes', 'accept-kubernetes', 'accept-kubernetes'],
    opens: 'join Kubernetes as a node',
  },
  aggregatorCa: {
    part: 'kubernetes',
    title: 'the aggregator CA',
    stages: ['accept-kubernetes', 'issue-kubernetes', 'drop-kubernetes'],
    opens: 'act as any user of the Kubernetes API',
  },
  serviceAccountKey: {
    part: 'kubernetes',
    title: 'the service account key',
    stages: ['accept-kubernetes', 'issue-kubernetes', 'drop-keys'],
    opens: 'act as any service account whose UID they know',
  },
  encryptionKey: {
    part: 'kubernetes',
    title: 'the key of Secrets at rest',
    stages: ['accept-kubernetes', 'issue-kubernetes', 'drop-keys'],
    opens: "read the Secrets in a copy of etcd's data",
  },
} as const satisfies Record<string, SecretKind>;

export type SecretName = keyof typeof SECRET_KINDS;

export const SECRET_NAMES = Object.keys(SECRET_KINDS) as [SecretName, ...SecretName[]];

/** Pods read their CA as they start, so a new Kubernetes CA takes the restart too. */
export function stagesFor(replaces: readonly SecretName[]): Stage[] {
  const used = new Set<Stage>(replaces.flatMap((name) => SECRET_KINDS[name].stages));
  return STAGES.filter((stage) => used.has(stage) || (stage === 'restart' && replaces.includes('kubernetesCa')));
}

export type Phase = 'old' | 'accepted' | 'issuing' | 'new';

/** How far a secret has got once this stage is done. */
export function phaseOf(name: SecretName, stage: Stage | undefined): Phase {
  const reached = stage === undefined ? -1 : STAGES.indexOf(stage);
  const passed = SECRET_KINDS[name].stages.filter((it) => STAGES.indexOf(it) <= reached).length;
  return (['old', 'accepted', 'issuing', 'new'] as const)[passed] ?? 'new';
}

/**
 * A worker takes its certificate, and the CAs that it accepts, from a control plane. But an API server that has dropped
 * the old CA refuses every kubelet that still has a certificate from it.
 */
export function firstRoleOf(stage: Stage): Role {
  return stage === 'drop-kubernetes' ? 'worker' : 'controlplane';
}

export function authorityIn(stage: Stage): 'Talos' | 'Kubernetes' {
  return stage.endsWith('-talos') ? 'Talos' : 'Kubernetes';
}

/** The CAs that the stored credential trusts from the start of a stage, where it has its certificate from the new one. */
export function trustedFrom(stage: Stage): ('old' | 'next')[] | undefined {
  const phase = phaseOf(authorityIn(stage) === 'Talos' ? 'talosCa' : 'kubernetesCa', stage);
  return phase === 'new' ? ['next'] : phase === 'issuing' ? ['old', 'next'] : undefined;
}
