// A node's config in one stage of a rotation. It follows from the config before the rotation, or after it, alike.
import { createPublicKey } from 'node:crypto';
import { type Document, isNode, parseAllDocuments } from 'yaml';
import { toPem } from '../../adapters/credentials/certificates.js';
import { bare, type SecretPlace, SECRETS } from '../../domain/config/secrets.js';
import { at } from '../../domain/config/tree.js';
import { type Phase, phaseOf, type SecretName, type Stage, stagesFor } from '../../domain/rotation/stages.js';
import { BUNDLE_PATHS, type ClusterKeys } from './keys.js';

export interface KeyChange {
  old: ClusterKeys;
  next: ClusterKeys;
  replaces: readonly SecretName[];
}

/** It would put back the issuing CA alone, where pods need both for a while. */
const PUBLISHER_OFF = '-root-ca-certificate-publisher-controller';
/** Makes the stage's digest its own, so that a node shows whether it has had its reboot. */
const RESTARTED = '# firstboot rotate: restarted\n';

/** Every scalar stays the text that it is, since Talos reads YAML by other rules than this library. */
class Config {
  readonly #documents: Document[];

  constructor(text: string) {
    this.#documents = parseAllDocuments(text, { schema: 'failsafe', logLevel: 'silent' });
  }

  /** The v1alpha1 document has the kind ''. */
  document(kind: string): Document | undefined {
    return this.#documents.find((it) => (kind === '' ? !it.has('kind') && it.has('machine') : it.get('kind') === kind));
  }

  get(kind: string, path: string): unknown {
    const found = this.document(kind)?.getIn(path.split('.'));
    return isNode(found) ? found.toJSON() : found;
  }

  list(kind: string, path: string): unknown[] {
    const found = this.get(kind, path);
    return Array.isArray(found) ? found : [];
  }

  /** An empty list takes the field out, and its parent if that holds nothing else. */
  set(kind: string, path: string, value: string | unknown[]): void {
    const [document, keys] = [this.document(kind), path.split('.')];
    if (value.length > 0) return document?.setIn(keys, document.createNode(value));
    if (this.list(kind, path).length === 0) return;
    const alone = Object.keys(this.get(kind, keys.slice(0, -1).join('.')) ?? {}).length === 1;
    document?.deleteIn(alone ? keys.slice(0, -1) : keys);
  }

  toString(): string {
    return this.#documents.map((it) => it.toString({ lineWidth: 0, indent: 4 })).join('');
  }
}

/** Replaces a secret wherever this config has it. A worker has a CA's certificate, and not its key. */
function setValue(config: Config, name: keyof typeof SECRETS, value: string): void {
  const [[path = ''], kind = '', field = '']: SecretPlace = SECRETS[name];
  if (config.get('', path)) config.set('', path, value);
  if (kind && config.get(kind, field)) config.set(kind, field, toPem(value));
}

/** Where a CA's list of accepted ones is: in the v1alpha1 document, and in a document of 1.14. */
const ACCEPTED = {
  talosCa: ['machine', ''],
  kubernetesCa: ['cluster', 'KubeAPIServerCAConfig'],
  aggregatorCa: ['', 'KubeAggregatorCAConfig'],
} as const;

/** `trusted` has the issuing CA first. The user's own stay. */
function setAccepted(config: Config, name: keyof typeof ACCEPTED, trusted: string[], ours: readonly string[]): void {
  const [section, kind] = ACCEPTED[name];
  const isTheirs = (crt: unknown): boolean => !ours.some((it) => bare(it) === bare(String(crt)));
  if (kind && config.document(kind)) {
    const own = trusted.slice(config.get(kind, 'issuingCA') ? 1 : 0).map(toPem);
    return config.set(kind, 'acceptedCAs', [...own, ...config.list(kind, 'acceptedCAs').filter(isTheirs)]);
  }
  if (section === '') return;
  const path = `${section}.acceptedCAs`;
  const own = trusted.slice(config.get('', `${section}.ca.crt`) ? 1 : 0).map((crt) => ({ crt }));
  config.set('', path, [...own, ...config.list('', path).filter((it) => isTheirs(at(it, 'crt')))]);
}

function setAcceptedKeys(config: Config, others: string[], ours: readonly string[]): void {
  const [kind, path] = ['KubeServiceAccountConfig', 'accepted.publicKeys'];
  if (!config.document(kind)) return;
  const publicKey = (key: string): string =>
    createPublicKey(toPem(key)).export({ type: 'spki', format: 'pem' }).toString();
  const known = new Set(ours.map((it) => bare(publicKey(it))));
  config.set(kind, path, [
    ...others.map(publicKey),
    ...config.list(kind, path).filter((it) => !known.has(bare(String(it)))),
  ]);
}

/** No API server writes with the new key before all can read it, or loses the old one before nothing needs that. */
function setEncryption(config: Config, { old, next }: KeyChange, phase: Phase): void {
  const [kind, path] = ['KubeEtcdEncryptionConfig', 'config.resources.0.providers'];
  const added = next.encryption.slice(0, 1);
  const keys = {
    old: old.encryption,
    accepted: [...old.encryption, ...added],
    issuing: [...added, ...old.encryption],
    new: next.encryption,
  }[phase];
  const plain = config.list(kind, path).filter((it) => at(it, 'identity') !== undefined);
  config.set(kind, path, [...keys.map(({ provider, ...key }) => ({ [provider]: { keys: [key] } })), ...plain]);
}

function stopPublisher(config: Config): void {
  const kind = config.document('KubeControllerManagerConfig') ? 'KubeControllerManagerConfig' : '';
  const path = `${kind ? '' : 'cluster.controllerManager.'}extraArgs.controllers`;
  config.set(kind, path, [config.get(kind, path) ?? [], PUBLISHER_OFF].flat().map(String).join(','));
}

/** Without a stage, it is the config from before the rotation. */
export function stageConfig(text: string, change: KeyChange, stage: Stage | undefined): string {
  const config = new Config(text);
  for (const name of change.replaces) {
    const phase = phaseOf(name, stage);
    if (name === 'encryptionKey') {
      setEncryption(config, change, phase);
      continue;
    }
    const [first] = BUNDLE_PATHS[name];
    const [old, next] = [change.old.values[first], change.next.values[first]];
    const trusted = { old: [old], accepted: [old, next], issuing: [next, old], new: [next] }[phase];
    const inUse = phase === 'old' || phase === 'accepted' ? change.old : change.next;
    for (const path of BUNDLE_PATHS[name]) setValue(config, path, inUse.values[path]);
    if (name === 'serviceAccountKey') setAcceptedKeys(config, trusted.slice(1), [old, next]);
    else if (name !== 'talosToken' && name !== 'kubernetesToken') setAccepted(config, name, trusted, [old, next]);
    if (name === 'kubernetesCa' && trusted.length > 1 && config.get('', 'machine.type') !== 'worker')
      stopPublisher(config);
  }
  return config.toString() + (stage === 'restart' && stagesFor(change.replaces).at(-1) !== stage ? RESTARTED : '');
}
