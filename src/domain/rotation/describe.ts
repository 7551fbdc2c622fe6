// The words for the stages of a rotation, and for what it leaves as it is.
import type { KeysStep } from '../plan/steps.js';
import { listOf } from '../problems.js';
import type { RotationRecord } from './record.js';
import { SECRET_KINDS, SECRET_NAMES, type SecretName, type Stage } from './stages.js';

const KUBERNETES_RESTARTS = 'each kubelet and each pod of the control plane restarts';

const WORDS: Record<Stage, [action: string, ...details: string[]]> = {
  'accept-talos': ['Accept the new Talos CA beside the old on'],
  'issue-talos': ['Switch to the new Talos CA on', 'the stored talosconfig gets a certificate from it first'],
  'drop-talos': ['Drop the old Talos CA from'],
  'accept-kubernetes': [
    'Accept the new keys of Kubernetes on',
    KUBERNETES_RESTARTS,
    'until the old CA is dropped, pods may not start in a namespace that is new',
  ],
  restart: ['Stage the config for the next boot on'],
  'issue-kubernetes': [
    'Switch to the new keys of Kubernetes on',
    'the stored kubeconfig gets a certificate from the new CA first',
    KUBERNETES_RESTARTS,
  ],
  'drop-kubernetes': [
    'Drop the old CAs of Kubernetes from',
    `${KUBERNETES_RESTARTS}, and kubelets get new certificates`,
  ],
  'drop-keys': ['Drop the old keys of Kubernetes from', 'each pod of the control plane restarts'],
};

export const PURGE = [
  'delete the Secret of each replaced bootstrap token',
  'have the API servers write the CAs that aggregated APIs trust anew',
  'write every Secret again, where there is more than one key of Secrets at rest',
];

export function titlesOf(names: readonly SecretName[]): string {
  return listOf(names.map((name) => SECRET_KINDS[name].title));
}

export function stageWords({ stage, secrets }: KeysStep): { action: string; details: string[] } {
  const [action, ...details] = WORDS[stage];
  const which = stage.endsWith('-talos') || secrets.length === 0 ? [] : [titlesOf(secrets)];
  return { action, details: [...which, ...details] };
}

/** Each sentence names a secret that stays, and what that leaves open. */
export function keptWarnings({ replaces, only }: RotationRecord): string[] {
  const kept = SECRET_NAMES.filter((name) => !replaces.includes(name));
  const sentence = (names: readonly SecretName[], why: string): string[] => {
    const each = names.map((name) => `${SECRET_KINDS[name].title}, with which one can ${SECRET_KINDS[name].opens}`);
    return names.length > 0 ? [`Not replaced: ${each.join('; ')}. ${why}`] : [];
  };
  const leftOut = kept.filter((name) => only !== undefined && SECRET_KINDS[name].part !== only);
  return [
    ...sentence(leftOut, 'For those, run firstboot rotate without --only.'),
    ...sentence(
      kept.filter((name) => !leftOut.includes(name)),
      'That takes Talos 1.14 with configLayout: v1.14, and its own KubeEtcdEncryptionConfig. Then rotate again.',
    ),
    "No Talos replaces etcd's CA, with which one can read and write all of etcd on port 2379, or the discovery secret, with which one can join KubeSpan. Keep ports 2379 and 2380 closed to all but the control planes.",
  ];
}
