// What each node's converted config is compared with, and the keys that it was made with.
import { authorityOf, issueCredentials } from '../../adapters/credentials/issue.js';
import { mapBounded } from '../../adapters/each.js';
import type { ConfigGenerator } from '../../adapters/talos/generate.js';
import type { Talos } from '../../adapters/talos/talos.js';
import { parseSecretYaml } from '../../adapters/yaml.js';
import { factsOf } from '../../domain/config/facts.js';
import { at, mainDocument, textAt } from '../../domain/config/tree.js';
import { listOf, type Problem, ProblemError, throwIfAny } from '../../domain/problems.js';
import { isAtLeast } from '../../domain/talos-range.js';
import { releaseOf, releaseOfImage } from '../../domain/upgrade/installer.js';
import { oneLine } from '../../init/new-file.js';
import { documentsAt, isFile, plainText, refusal } from '../files.js';
import type { Inventory } from '../inventory.js';
import type { ImportedNode, Resolved } from '../resolve.js';
import type { OldNode, Reference } from './setup.js';

const AT_ONCE = 4;
const READ_TIMEOUT_MS = 15_000;
const OR_LIVE = 'To compare with what the nodes run, add: --live';

function referenceOf(text: string, what: string): Reference {
  const yaml = parseSecretYaml(text);
  if (yaml.parsed && factsOf(yaml.documents).machineCa) return { text, documents: yaml.documents };
  throw new ProblemError(refusal(`${what} is not a whole machine config.`, `Render it again. ${OR_LIVE}`));
}

/** talm may name a minor version alone. */
const withPatchLevel = (version: string | undefined): string | undefined => version?.replace(/^v?(\d+\.\d+)$/, 'v$1.0');

/** The Talos that a control plane's config is for, as far as that is known before talosctl has read it. */
export async function talosVersionOf({ nodes }: Resolved, inventory: Inventory): Promise<string | undefined> {
  const config = nodes.find(({ role, config: path }) => role === 'controlplane' && isFile(path))?.config;
  const documents = config === undefined ? '' : await documentsAt(config);
  const installer = typeof documents === 'string' ? undefined : factsOf(documents).installer;
  return releaseOfImage(installer) ?? releaseOf(withPatchLevel(inventory.talosVersion));
}

/** The text of the cluster's secrets bundle: its file's, or else recovered from a control plane's config. */
export async function bundleOf(
  { secrets, nodes }: Resolved,
  inventory: Inventory,
  generator: ConfigGenerator,
): Promise<string> {
  if (secrets) return plainText(secrets);
  const config = nodes.find(({ role, config: path }) => role === 'controlplane' && isFile(path))?.config;
  const made = config && (await generator.secretsFrom(await plainText(config)));
  if (made && made.made) return made.text;
  const next = `Name it with --secrets PATH${inventory.renderCommand ? `, or run: ${inventory.renderCommand}` : '.'}`;
  throw new ProblemError(refusal("There is no secrets bundle, and no control plane's config that gives one.", next));
}

/** talm sends a node talosctl's own config with the node's file as a patch. */
async function ofTalm(
  node: ImportedNode,
  inventory: Inventory,
  secrets: string,
  generator: ConfigGenerator,
): Promise<string> {
  const patch = await plainText(node.config);
  const documents = await documentsAt(node.config);
  const facts = factsOf(typeof documents === 'string' ? [] : documents);
  if (facts.machineCa) return patch;
  const kubernetesVersion = inventory.kubernetesVersion ?? facts.kubernetesVersions['kubelet'];
  const contract = withPatchLevel(inventory.talosVersion);
  const lacking = [
    !facts.endpoint && 'is not filled in',
    inventory.omitsSecrets && 'leaves out the values that talm keeps encrypted',
    !(kubernetesVersion && contract) && 'leaves its versions to talm, since Chart.yaml does not name both',
  ].find(Boolean);
  const next = `${OR_LIVE}. Or save each node's "talm template --full" under its name in a folder, and add: --rendered FOLDER`;
  if (lacking) throw new ProblemError(refusal(`${node.config} ${lacking}.`, next));
  // talm names no installer of its own, and a node's hostname takes the place of the generated one.
  const unwanted = [
    { machine: { install: { image: { $patch: 'delete' } } } },
    ...(facts.hostname && isAtLeast(contract, 12)
      ? [{ apiVersion: 'v1alpha1', kind: 'HostnameConfig', $patch: 'delete' }]
      : []),
  ];
  const made = await generator.config({
    secrets,
    cluster: facts.clusterName ?? inventory.cluster,
    endpoint: facts.endpoint ?? '',
    contract: contract ?? '',
    kubernetesVersion: kubernetesVersion ?? '',
    role: node.role,
    patches: [...unwanted.map((it) => JSON.stringify(it)), patch],
  });
  if (made.made) return made.text;
  throw new ProblemError(refusal(`${node.config} is refused by talosctl: ${made.reason}.`, next));
}

export async function renderedReferences(
  { nodes, missing }: Resolved,
  inventory: Inventory,
  { secrets, generator }: { secrets: string; generator: ConfigGenerator },
): Promise<OldNode[]> {
  if (missing.length > 0) {
    const message = `There is nothing to compare with, since ${listOf(
      missing.map((it) => oneLine(it)),
      3,
    )} is not rendered.`;
    const run = inventory.renderCommand ? `Run: ${inventory.renderCommand}. ` : '';
    throw new ProblemError(refusal(message, `${run}If the configs are elsewhere, add --rendered FOLDER. ${OR_LIVE}`));
  }
  return mapBounded(nodes, AT_ONCE, async (node) => {
    const text = await (inventory.kind === 'talm'
      ? ofTalm(node, inventory, secrets, generator)
      : plainText(node.config));
    return { ...node, reference: referenceOf(text, node.config) };
  });
}

/** It only reads, with a certificate that lasts minutes and is kept nowhere. */
export async function liveReferences(
  { nodes }: Resolved,
  secrets: string,
  talos: Pick<Talos, 'read'>,
): Promise<OldNode[]> {
  const yaml = parseSecretYaml(secrets);
  const [crt, key] = ['crt', 'key'].map((it) => textAt(yaml.parsed && yaml.documents[0], `certs.os.${it}`));
  const authority = authorityOf(crt, key);
  if (!authority)
    throw new ProblemError(refusal('The secrets bundle has no Talos CA.', 'Name it with --secrets PATH.'));
  const credentials = await issueCredentials(authority, { roles: ['os:admin'], ttlMs: 600_000, now: Date.now() });
  const problems: Problem[] = [];
  const read = await mapBounded(nodes, AT_ONCE * 4, async (node): Promise<OldNode[]> => {
    const target = { address: node.address, credentials, timeoutMs: READ_TIMEOUT_MS, lane: 'import' };
    const answer = await talos.read(target, ['activeConfig', 'version']);
    const { activeConfig = [], version = [] } = answer.ok ? answer.value.resources : {};
    const text = activeConfig[0]?.spec;
    if (typeof text === 'string') {
      const running = textAt(version[0]?.spec, 'version');
      return [{ ...node, running, reference: referenceOf(text, `What ${node.name} runs`) }];
    }
    const message = `${node.name} (${node.address}) did not give its config: ${answer.ok ? 'it has none' : answer.reason}.`;
    problems.push(refusal(message, 'Check its address, or leave out --live to compare with the rendered configs.'));
    return [];
  });
  throwIfAny(problems);
  return read.flat();
}

/** Else the conversion would copy one cluster's keys into patches over another's. */
export function refuseOtherKeys(nodes: readonly OldNode[], secrets: string, path = 'the first control plane'): void {
  const yaml = parseSecretYaml(secrets);
  const ca = textAt(yaml.parsed && yaml.documents[0], 'certs.os.crt');
  const others = nodes.filter(({ reference }) => at(mainDocument(reference.documents), 'machine.ca.crt') !== ca);
  if (others.length === 0) return;
  throw new ProblemError(
    refusal(
      `The config of ${listOf(others.map(({ name }) => oneLine(name)))} was made with other secrets than those of ${path}.`,
      'Find out which the machines have, and name those with --secrets PATH.',
    ),
  );
}
