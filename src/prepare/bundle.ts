// Which secrets the cluster has. New secrets under an old cluster lock its owner out, so they are the last resort.
import { existsSync } from 'node:fs';
import { caFingerprint } from '../adapters/credentials/certificates.js';
import { parseTalosconfig } from '../adapters/credentials/talosconfig.js';
import { ConfigGenerator, type Generated } from '../adapters/talos/generate.js';
import { mapBounded } from '../adapters/each.js';
import { documentsIn } from '../adapters/talos/yaml.js';
import { parseSecretYaml } from '../adapters/yaml.js';
import { SECRETS_KEY } from '../cluster-file/spec-rules.js';
import { factsOf } from '../domain/config/facts.js';
import { isMap, textAt } from '../domain/config/tree.js';
import { listOf, ProblemError } from '../domain/problems.js';
import { WEBHOOK_KEY } from '../domain/spec/alerts.js';
import type { Context } from './context.js';
import type { Input, NodeInputs } from './inputs.js';
import { contractOf } from './patches.js';
import { keyName, type PendingWrite, readKey, STORE_CALLS_AT_ONCE, textIn } from './keys.js';

export interface Bundle {
  text: string;
  clusterId: string;
  machineCa: string;
  values: Map<string, string>;
}

export type BundleOrigin = 'stored' | 'supplied' | 'recovered' | 'generated';

export interface BundlePlan {
  bundle: Bundle;
  origin: BundleOrigin;
  write?: PendingWrite;
}

const REQUIRED = [
  'cluster.id',
  'cluster.secret',
  'secrets.bootstraptoken',
  'trustdinfo.token',
  'certs.k8sserviceaccount.key',
].concat(['os', 'k8s', 'etcd', 'k8saggregator'].flatMap((name) => [`certs.${name}.crt`, `certs.${name}.key`]));
const OPTIONAL = ['secrets.secretboxencryptionsecret', 'secrets.aescbcencryptionsecret'];

const ANOTHER_CLUSTER = 'another cluster needs another name or store.prefix';
const HOW_TO_SUPPLY =
  'Check that the store settings name the store that this cluster was prepared with, or bring its keys in with: firstboot store import <export>. Otherwise add ' +
  `"secrets: <file>" to cluster.yaml. A control plane's config gives that file: ` +
  'talosctl gen secrets --from-controlplane-config <config>';
const IF_UNUSED = '. If no real machine has ever had its configs, as after a rehearsal, remove the lock file instead.';

/** Text in place of a bundle completes "it ...". */
function parseBundle(text: string): Bundle | string {
  const yaml = parseSecretYaml(text);
  const root = yaml.parsed ? yaml.documents[0] : undefined;
  if (!isMap(root)) return 'is not a secrets bundle, as talosctl gen secrets writes it';
  const values = new Map(
    [...REQUIRED, ...OPTIONAL].map((path) => [path, textAt(root, path)?.replace(/\s/g, '') ?? '']),
  );
  const lacking = REQUIRED.filter((path) => !values.get(path));
  if (lacking.length > 0) return `is not a whole secrets bundle: it lacks ${listOf(lacking, 4)}`;
  const machineCa = values.get('certs.os.crt') ?? '';
  if (!caFingerprint(machineCa)) return 'is not a secrets bundle: certs.os.crt is not a certificate';
  return { text, clusterId: values.get('cluster.id') ?? '', machineCa, values };
}

function bundleAt({ file }: Context, input: Input, made: Generated): Bundle {
  const bundle = made.made ? parseBundle(made.text) : `gives no secrets bundle: ${made.reason}`;
  if (typeof bundle !== 'string') return bundle;
  throw new ProblemError(file.problemAt({ path: input.field, message: bundle }, 'InvalidConfig'));
}

export function isOfBundle(documents: readonly unknown[], bundle: Bundle): boolean {
  const facts = factsOf(documents);
  const sameId = facts.clusterId === undefined || facts.clusterId === bundle.clusterId;
  // Parsing a certificate costs more than all the rules for a node.
  const sameCa =
    facts.machineCa === bundle.machineCa || caFingerprint(facts.machineCa) === caFingerprint(bundle.machineCa);
  return sameId && sameCa;
}

/** A bundle that is new to the store must be the one that the stored talosconfig and configs came from. */
async function refuseOtherSecrets(context: Context, bundle: Bundle, source: Input): Promise<void> {
  const { file } = context;
  const refuse = (key: string): never => {
    const message = `holds other secrets than ${keyName(context, key)} was made with: ${ANOTHER_CLUSTER}`;
    throw new ProblemError(file.problemAt({ path: source.field, message }, 'InvalidConfig'));
  };
  const talosconfig = parseTalosconfig(
    textIn(await readKey(context, file.access.talosconfigKey), 'talosconfig', 'config') ?? '',
  );
  if (
    typeof talosconfig !== 'string' &&
    caFingerprint(talosconfig.credentials.ca) !== caFingerprint(bundle.machineCa)
  ) {
    refuse(file.access.talosconfigKey);
  }
  const others = await mapBounded([...new Set(file.configKeys.values())], STORE_CALLS_AT_ONCE, async (key) => {
    const documents = documentsIn(textIn(await readKey(context, key), 'config'));
    return factsOf(documents).machineCa && !isOfBundle(documents, bundle) ? [key] : [];
  });
  others.flat().forEach(refuse);
}

async function signsOfAPast({ file, lockPath, store }: Context, nodes: readonly NodeInputs[]): Promise<string[]> {
  // People store these themselves, often before the first prepare.
  const usersOwn = [file.content.alerts?.webhookKey ?? WEBHOOK_KEY, 'tls/'];
  const { mount, prefix } = file.access.store;
  const keys = (await store.list({ mount, key: prefix })).filter((key) => !usersOwn.includes(key));
  const given = nodes.filter((inputs) => inputs.given).map(({ node }) => node.name);
  return [
    ...(existsSync(lockPath) ? [`${lockPath} exists`] : []),
    ...(keys.length > 0 ? [`the store holds ${listOf(keys, 5)} beside it`] : []),
    ...(file.content.talosconfig ? [`${file.path} names a talosconfig`] : []),
    ...(given.length > 0 ? [`the config of ${listOf(given, 3)} is already rendered`] : []),
  ];
}

function storedBundle(context: Context, text: string | undefined, supplied: Input | undefined): Bundle {
  const { file } = context;
  const bundle = text === undefined ? 'has no field "secrets"' : parseBundle(text);
  if (typeof bundle === 'string') {
    const message = `${keyName(context, SECRETS_KEY)} ${bundle}. It was left as it is.`;
    throw new ProblemError({
      type: 'SecretMissing',
      message,
      next: 'Restore its last good version, then run: firstboot prepare',
    });
  }
  if (!supplied) return bundle;
  const { values } = bundleAt(context, supplied, { made: true, text: supplied.text });
  const differing = [...values].filter(([path, value]) => bundle.values.get(path) !== value).map(([path]) => path);
  if (differing.length === 0) return bundle;
  const message =
    `differs from ${keyName(context, SECRETS_KEY)} in ${listOf(differing, 3)}, and only firstboot rotate replaces stored secrets. ` +
    "If the machines have the stored ones, as after a rotation, remove the line. If they have the file's, set another store.prefix";
  throw new ProblemError(file.problemAt({ path: supplied.field, message }, 'InvalidConfig'));
}

export async function newBundle(generator: ConfigGenerator, contract: string): Promise<Bundle> {
  const made = await generator.newSecrets(contract);
  const bundle = made.made ? parseBundle(made.text) : made.reason;
  if (typeof bundle !== 'string') return bundle;
  const message = `talosctl generated no secrets bundle: ${bundle}. Nothing was changed.`;
  throw new ProblemError({ type: 'ToolMissing', message, next: 'Check it with: talosctl version --client' });
}

export async function planBundle(
  context: Context,
  supplied: Input | undefined,
  nodes: readonly NodeInputs[],
): Promise<BundlePlan> {
  const { file, generator } = context;
  const over = await readKey(context, SECRETS_KEY);
  if (over.state === 'deleted') {
    throw new ProblemError({
      type: 'SecretMissing',
      message: `${keyName(context, SECRETS_KEY)}, which held the cluster's secrets bundle, has been deleted. Nothing was generated or changed.`,
      next: 'Restore it with "vault kv undelete" or from a backup, then run: firstboot prepare',
    });
  }
  if (over.state === 'present')
    return { bundle: storedBundle(context, textIn(over, 'secrets'), supplied), origin: 'stored' };
  const toStore = (bundle: Bundle, origin: BundleOrigin): BundlePlan => ({
    bundle,
    origin,
    write: { what: 'secrets', key: SECRETS_KEY, fields: { secrets: bundle.text }, over: over.version },
  });

  const source =
    supplied ?? nodes.find(({ given }) => given && factsOf(given.documents).type === 'controlplane')?.given;
  if (source) {
    const bundle = bundleAt(
      context,
      source,
      supplied ? { made: true, text: supplied.text } : await generator.secretsFrom(source.text),
    );
    await refuseOtherSecrets(context, bundle, source);
    return toStore(bundle, supplied ? 'supplied' : 'recovered');
  }

  const signs = await signsOfAPast(context, nodes);
  if (signs.length > 0) {
    // A prepare that runs at the same time writes the bundle first, and may have done so since it was read.
    if ((await readKey(context, SECRETS_KEY)).state !== 'absent') return planBundle(context, supplied, nodes);
    const onlyTheLock = signs.length === 1 && existsSync(context.lockPath);
    throw new ProblemError({
      type: 'SecretMissing',
      message:
        `There is no secrets bundle at ${keyName(context, SECRETS_KEY)}, yet ${file.access.cluster} is not new: ` +
        `${signs.join(', and ')}. Nothing was generated or changed.`,
      next: onlyTheLock ? `${HOW_TO_SUPPLY}${IF_UNUSED}` : HOW_TO_SUPPLY,
    });
  }
  return toStore(await newBundle(generator, contractOf(file.content)), 'generated');
}

/** For a check that stores nothing. A config that is already rendered fits only the secrets that it was made with. */
export async function throwawayBundle(context: Context, nodes: readonly NodeInputs[]): Promise<Bundle> {
  const source = nodes.find(({ given }) => given && factsOf(given.documents).type === 'controlplane')?.given;
  return source
    ? bundleAt(context, source, await context.generator.secretsFrom(source.text))
    : newBundle(context.generator, contractOf(context.file.content));
}
