// Finds out, for a plan, when a node gets its config in its upgrade, and how many reboots that takes.
import type { Comparison } from '../../domain/machine.js';
import type { SpecNode } from '../../domain/spec/schema.js';
import { lacksDisk, needsConfigFirst } from '../../domain/upgrade/installer-config.js';
import { compareReleases } from '../../domain/upgrade/installer.js';
import { holdBack } from '../../domain/upgrade/software.js';
import { isBehind, wantedInstaller } from '../../domain/upgrade/talos-guards.js';
import { type Cluster, dial } from '../cluster.js';
import { judgeNode, parseBoth } from '../compare.js';
import type { NodeState } from '../machine.js';
import { flowFor } from './talos.js';

interface Upgrading {
  node: SpecNode;
  /** Where it answers. */
  at: string;
  state: NodeState;
  pinnedText: string;
}

/**
 * Only the node knows which documents and fields its Talos has. In any other mode than `try`, even a dry run cancels
 * the rollback of a config that is being tried. Talos validates a config before it says that it needs a reboot.
 */
async function takesConfig(cluster: Cluster, { node, at }: Upgrading, config: string): Promise<boolean | undefined> {
  const answer = await cluster.talos.apply(await dial(cluster, at, node.role), config, {
    mode: 'try',
    dryRun: true,
  });
  if (answer.outcome === 'accepted' || (answer.outcome === 'refused' && answer.why === 'needs-reboot')) return true;
  return answer.outcome === 'refused' && answer.why === 'invalid' ? false : undefined;
}

export async function withOutlook(cluster: Cluster, upgrading: Upgrading, comparison: Comparison): Promise<Comparison> {
  const { node, state, pinnedText } = upgrading;
  const { software } = comparison;
  const to = software && isBehind(software, cluster.spec.roll.downgradeTo) && wantedInstaller(software)?.version;
  if (!software || !to || software.running.platform === 'container') return comparison;
  const { running, first, live, owesRebootFor } = software;
  const text = holdBack(pinnedText, first?.held ?? [], live.images) ?? pinnedText;
  const configs = parseBoth(node, state, text);
  const differs = first ? first.changes : state.active !== node.configDigest;
  const rebootsOn = (talosVersion: string): boolean =>
    differs && judgeNode(cluster, node, { ...state, talosVersion }, configs).effect === 'reboot';
  const toInstall = owesRebootFor === undefined;
  const configFirst = differs && toInstall && needsConfigFirst(configs, running, to);
  // An older installer may not read the config that the node has.
  const sentFirst = configFirst || compareReleases(to, running.version) < 0;
  const reboots = rebootsOn(running.version);
  const takesPin = configFirst || reboots ? await takesConfig(cluster, upgrading, text) : undefined;
  const outlook = {
    lacksDisk: toInstall && lacksDisk(configs.live, running, to) && lacksDisk(configs.pinned, running, to),
    configFirst,
    takesPin,
    installsLive: !sentFirst && flowFor(configs.live, running) === 'lifecycle',
    secondReboot: sentFirst ? reboots : takesPin !== true && rebootsOn(to),
  };
  return { ...comparison, software: { ...software, outlook } };
}
