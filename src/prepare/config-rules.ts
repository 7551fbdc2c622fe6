// The list of config rules, as `prepare` runs it: with what cluster.yaml declares, and the patch behind each field.
import { closest } from 'fastest-levenshtein';
import { digestOf } from '../adapters/digest.js';
import { mapBounded } from '../adapters/each.js';
import { declaredDisk, platformOf } from '../cluster-file/platform.js';
import { isEndpointOn } from '../cluster-file/rules.js';
import type { ClusterContent, FileNode } from '../cluster-file/schema.js';
import { addressWithin } from '../domain/address.js';
import { settingsOf } from '../domain/config/config-settings.js';
import { factsOf, type InstallTarget } from '../domain/config/facts.js';
import { manifestFactsOf } from '../domain/config/manifest.js';
import { findFaults, type Finding, judge, RULES, sentenceOf, warningsOf } from '../domain/config/rules/index.js';
import type { Rendered, RuleCluster, RuleNode } from '../domain/config/rules/rule.js';
import { setsField } from '../domain/config/setting.js';
import { UNMANAGED_PODS } from '../domain/gates/drain.js';
import type { Problem } from '../domain/problems.js';
import { fieldName } from '../domain/spec/parse.js';
import type { Spec } from '../domain/spec/schema.js';
import { UPGRADE_RULES } from '../domain/upgrade/talos-guards.js';
import { type Bundle, isOfBundle } from './bundle.js';
import { NEW_CNI_KEYS } from './chart-keys.js';
import type { Context } from './context.js';
import { decryptedIn, type Input, type NodeInputs } from './inputs.js';
import { readKey, STORE_CALLS_AT_ONCE, textIn } from './keys.js';
import { isGatewayOffLink } from './patches.js';
import { diskExpression } from './patches/install.js';
import { hasKind } from './patches/node.js';
import { SECRET_IN_PLAN } from './public-fields.js';
import { correctFile, type NodeConfig } from './render.js';

function installOf(content: ClusterContent, node: FileNode, documents: readonly unknown[]): InstallTarget {
  const expression = diskExpression(declaredDisk(content, node));
  if (expression && hasKind(documents, 'UnattendedInstallConfig')) return { by: 'expression', expression };
  const { installDisk: path, installDiskSelector: selector } = declaredDisk(content, node);
  return path ? { by: 'path', path } : selector ? { by: 'selector', selector } : { by: 'nothing' };
}

function renderedOf(
  content: ClusterContent,
  { node, sharedPatches, ownPatches }: NodeInputs,
  documents: readonly unknown[],
): Rendered {
  const { cluster, endpoint = '', talosVersion = '', kubernetesVersion = '', nameservers = [] } = content;
  const isContainer = platformOf(content, node).name === 'container';
  return {
    cluster,
    endpoint,
    servesEndpoint: isEndpointOn(content, node),
    talosVersion,
    kubernetesVersion,
    install: installOf(content, node, documents),
    installer: node.installImage ?? node.schematic ?? content.installImage ?? content.schematic,
    nameservers,
    vip: node.role === 'controlplane' ? content.vip : undefined,
    isStatic: node.gateway !== undefined && !isContainer,
    isGatewayOffLink: isGatewayOffLink(node),
    namesLink: isContainer || (node.interface ?? node.identity?.mac) !== undefined,
    patches: [...sharedPatches, ...ownPatches],
  };
}

function ruleNodeOf(content: ClusterContent, bundle: Bundle, { inputs, documents, meshAddress }: NodeConfig): RuleNode {
  const { node, given, hasSharedPatches } = inputs;
  const { mesh } = content;
  // The real document lists every peer, so parsing it for each node would take quadratic time.
  const meshLink = mesh?.type === 'wireguard' ? [{ kind: 'WireguardConfig', name: mesh.interface }] : [];
  return {
    name: node.name,
    role: node.role,
    address: node.address.address,
    maintenanceAddress: node.maintenanceAddress,
    meshAddress,
    facts: factsOf(documents),
    settings: settingsOf([...documents, ...meshLink], decryptedIn([inputs])),
    talosVersion: content.talosVersion,
    platform: platformOf(content, node).name,
    declared: {
      isOfBundle: isOfBundle(documents, bundle),
      addressFromPlatform: (node.dhcp ?? content.dhcp) === false,
      hasSharedPatches,
      rendered: given ? undefined : renderedOf(content, inputs, documents),
    },
  };
}

function declaredCni({ cni }: ClusterContent): RuleCluster['declaredCni'] {
  if (typeof cni === 'string') return cni;
  if (cni.manifest ?? cni.chart ?? cni.manifestDigest) return 'manifest';
  return cni.daemonSet === undefined ? 'default' : 'other';
}

/** The last patch wins, so that is the one to correct. */
function patchOf(
  { sharedPatches, ownPatches, given }: NodeInputs,
  { patch, field, value }: Finding,
): Input | undefined {
  if (field === undefined && !patch) return undefined;
  if (given) return given;
  return [...sharedPatches, ...ownPatches].findLast((it) =>
    patch ? it === patch : setsField(it.documents, field ?? '', value),
  );
}

/** The nodes among these whose config has been prepared before, and so may be running. */
async function unchanged(
  context: Context,
  configs: readonly NodeConfig[],
  lock: Spec | undefined,
): Promise<Set<string>> {
  const locked = new Map(lock?.nodes.map(({ name, configDigest }) => [name, configDigest]));
  const names = await mapBounded(configs, STORE_CALLS_AT_ONCE, async ({ inputs: { node, key, given }, digest }) => {
    if (given?.version || locked.get(node.name) === digest) return [node.name];
    return digestOf(textIn(await readKey(context, key), 'config') ?? '') === digest ? [node.name] : [];
  });
  return new Set(names.flat());
}

function warnOfUnknownRules({ file, warnings }: Context): void {
  const names = [
    ...RULES.map(({ name }) => name),
    ...Object.values(UPGRADE_RULES),
    UNMANAGED_PODS,
    NEW_CNI_KEYS,
    SECRET_IN_PLAN,
  ];
  for (const name of file.content.acknowledge ?? []) {
    if (!names.includes(name))
      warnings.add(`acknowledge lists ${name}, which is no rule. Did you mean ${closest(name, names)}?`);
  }
}

/** Returns what the rules refuse, and adds what they warn of to the context. */
export async function checkRules(
  context: Context,
  configs: readonly NodeConfig[],
  { bundle, lock, manifest }: { bundle: Bundle; lock: Spec | undefined; manifest?: string | undefined },
): Promise<Problem[]> {
  const { content } = context.file;
  const byNode = new Map(configs.map((config) => [ruleNodeOf(content, bundle, config), config]));
  const nodes = [...byNode.keys()];
  const controlPlanes = content.nodes.filter(({ role }) => role === 'controlplane');
  const findings = findFaults({
    nodes,
    controlPlaneCount: controlPlanes.length,
    reference: nodes.find(({ name }) => name === (content.bootstrapNode ?? controlPlanes[0]?.name)),
    mesh: content.mesh,
    cniManifest: manifest === undefined ? undefined : manifestFactsOf(manifest),
    declaredCni: declaredCni(content),
    cniDaemonSet: typeof content.cni === 'string' ? undefined : content.cni.daemonSet,
  });
  const atRisk = new Set(findings.flatMap(({ rule, node }) => (rule.level === 'warn' ? [] : (byNode.get(node) ?? []))));
  const prepared = await unchanged(context, [...atRisk], lock);
  const { refusals, warnings } = judge(findings, {
    acknowledged: content.acknowledge,
    isUnchanged: ({ name }) => prepared.has(name),
    patchOf(finding) {
      const inputs = byNode.get(finding.node)?.inputs;
      const patch = inputs && patchOf(inputs, finding);
      return patch && `${fieldName(patch.field)}${patch.name ? `, ${patch.name}` : ''}`;
    },
  });
  for (const warning of warningsOf(warnings)) context.warnings.add(warning);
  warnOfUnknownRules(context);
  return refusals.map((report) => ({
    type: 'InvalidConfig',
    node: report.nodes.length === 1 ? report.nodes[0]?.name : undefined,
    message: sentenceOf(report),
    next: `${report.remedy} ${correctFile(context)}`,
  }));
}

/** For a new cluster only: a load balancer looks the same as a slip, and its owner need not be told at every run. */
export function warnOfOutsideEndpoint({ file: { content }, warnings }: Context): void {
  const address = addressWithin(content.endpoint ?? '');
  if (address === undefined || content.nodes.some((node) => isEndpointOn(content, node))) return;
  warnings.add(`The endpoint ${address} is neither a control plane nor the VIP, so a load balancer must answer there.`);
}
