// Whether a node may go from the Talos that it runs to the one that its pin names.
import { groupsOf } from '../group.js';
import { installerName } from '../platform.js';
import { label, listOf, nodeProblem, type Problem } from '../problems.js';
import { IF_NEWER, isNewerTalos, isSupportedTalos, mayChangeTalos, NEWER_TALOS, TALOS_RANGE } from '../talos-range.js';
import {
  compareReleases,
  describeTalos,
  describeWay,
  type Installer,
  minorOf,
  parseInstaller,
  PLAIN_SCHEMATIC,
  releaseOf,
  runsInstaller,
  schematicOf,
} from './installer.js';
import type { NodeSoftware } from './software.js';

/** The refusals of an upgrade that `acknowledge` lifts. */
export const UPGRADE_RULES = { extensions: 'extensions-lost', apis: 'removed-apis', newer: NEWER_TALOS } as const;

/** The first minor version of Talos whose etcd is 3.7, which 3.6 cannot follow. */
const NEWER_ETCD = 14;

export interface TalosMove {
  from: string;
  to: string;
  image: string;
  /** Present where it changes. */
  schematics?: [from: string, to: string] | undefined;
  /** Missing where nothing says which extensions the image has. */
  extensions?: { gained: string[]; lost: string[] } | undefined;
}

export type TalosVerdict =
  | { verdict: 'none' }
  | { verdict: 'upgrade'; move: TalosMove }
  | { verdict: 'refuse'; problem: Problem }
  /** Its pin is the Talos that it runs, and another is on its disk. */
  | { verdict: 'putBack'; image: string; over: string }
  /** The node is left at its Talos. `note` follows its name, and `behind` says that the file asks for a newer one. */
  | { verdict: 'leave'; note: string; behind: boolean };

export interface TalosContext {
  acknowledged: readonly string[];
  downgradeTo: string | undefined;
  /** The oldest Talos among the control planes, which decides the version of etcd's data. */
  oldestControlPlane: string | undefined;
  /** By schematic, for those that are known. */
  extensions: ReadonlyMap<string, string[]>;
  /** Why no upgrade can begin now, as a clause. */
  notNow: string | undefined;
}

type Obstacle = { evidence: string; next: string };

/** An upgrade that only follows from an unchanged file must not keep a run from its other work. */
export function isAskedFor({ live, pinned, resumed }: NodeSoftware): boolean {
  return live.installer !== pinned.installer || resumed === 'talos';
}

/** The installer that the node's pin names, unless the node runs it. An image of the user's own cannot be read back. */
export function wantedInstaller({ running, live, pinned, owesRebootFor }: NodeSoftware): Installer | undefined {
  const wanted = parseInstaller(pinned.installer);
  const ownImage = wanted?.build === undefined && running.platform !== 'container';
  const due = owesRebootFor !== undefined || (ownImage && live.installer !== pinned.installer);
  return wanted && (due || !runsInstaller(running, wanted)) ? wanted : undefined;
}

/** Whether the node is to get another Talos, if the guards let it. */
export function isBehind(node: NodeSoftware, downgradeTo: string | undefined): boolean {
  const version = wantedInstaller(node)?.version;
  return (
    version !== undefined && (compareReleases(version, node.running.version) >= 0 || version === releaseOf(downgradeTo))
  );
}

function moveOf({ running }: NodeSoftware, { image, version, build }: Installer, context: TalosContext): TalosMove {
  const move = { from: running.version, to: version, image };
  const had = running.extensions.map(({ name }) => name);
  const from = schematicOf(running);
  if (!build || (build.schematic === from && (from !== PLAIN_SCHEMATIC || had.length === 0))) return move;
  const gets = build.schematic === PLAIN_SCHEMATIC ? [] : context.extensions.get(build.schematic);
  // An extension may report another name than its image has, so two lists of the Image Factory compare best.
  const has = context.extensions.get(from) ?? had;
  const extensions = gets && {
    gained: gets.filter((name) => !has.includes(name)),
    lost: has.filter((name) => !gets.includes(name)),
  };
  return { ...move, schematics: [from, build.schematic], extensions };
}

function firmwareObstacle({ running, live }: NodeSoftware, { build }: Installer): Obstacle | undefined {
  const { platform = 'container', secureBoot } = running;
  if (!build || platform === 'container') return undefined;
  // A signed image also boots with SecureBoot off.
  const signed = secureBoot === true || parseInstaller(live.installer)?.build?.secureBoot === true;
  if (secureBoot !== undefined && build.secureBoot !== secureBoot && build.secureBoot !== signed) {
    return {
      evidence: `boots ${secureBoot ? 'with' : 'without'} SecureBoot, its installer is one ${secureBoot ? 'without' : 'with'} it, and no upgrade can switch that`,
      next: `Set secureBoot: ${secureBoot}. To switch it, reinstall the machine with: firstboot replace`,
    };
  }
  if (build.name === installerName(platform, false)) return undefined;
  return {
    evidence: `is on the platform ${platform}, and its config names the ${build.name}`,
    next: `Set platform: ${platform}, or name the ${installerName(platform, false)}. Then run: firstboot up`,
  };
}

/** Only an edit that names another schematic shows that the user knows of the extensions. */
function extensionObstacle(node: NodeSoftware, move: TalosMove, { acknowledged }: TalosContext): Obstacle | undefined {
  const [from, to = PLAIN_SCHEMATIC] = move.schematics ?? [];
  if (from === undefined || acknowledged.includes(UPGRADE_RULES.extensions)) return undefined;
  const chosen = node.resumed === 'talos' || parseInstaller(node.live.installer)?.build?.schematic !== to;
  const { extensions, otherAdditions = [] } = node.running;
  const lost = [...(move.extensions?.lost ?? extensions.map(({ name }) => name)), ...otherAdditions];
  if (lost.length === 0 || (chosen && to !== PLAIN_SCHEMATIC)) return undefined;
  const keep = from === PLAIN_SCHEMATIC ? 'name an image that has them' : `set schematic: ${from}`;
  return {
    evidence: `has extensions that its installer ${move.extensions ? 'lacks' : 'may lack'}: ${listOf(lost)}`,
    next: `To keep them, ${keep}. To lose them, write "acknowledge: [${UPGRADE_RULES.extensions}]". Then run: firstboot up`,
  };
}

function configObstacle({ outlook }: NodeSoftware): Obstacle | undefined {
  if (outlook?.lacksDisk) {
    return {
      evidence: "has a config that names no install disk, which Talos's installer refuses on metal, also in an upgrade",
      next: 'Give the node the disk that Talos is on, as installDisk in place of preinstalled, or as machine.install.disk in its own config. Nothing is erased. Then run: firstboot up',
    };
  }
  if (!outlook?.configFirst || outlook.takesPin !== false) return undefined;
  return {
    evidence:
      'needs its new install disk or kernel arguments before its upgrade, and the Talos that it runs refuses the rest of its new config',
    next: 'Make two edits: first set installDisk or machine.install.extraKernelArgs alone, and run: firstboot up. Then upgrade.',
  };
}

function versionObstacle({ from, to }: TalosMove, { acknowledged }: TalosContext): Obstacle | undefined {
  if (!mayChangeTalos(to, acknowledged)) {
    const next = isNewerTalos(to) ? IF_NEWER : 'Set talosVersion to one of those.';
    return { evidence: `would get Talos ${to}, and firstboot changes Talos ${TALOS_RANGE}`, next };
  }
  if (Math.abs(minorOf(to) - minorOf(from)) <= 1) return undefined;
  const way = minorOf(to) > minorOf(from) ? describeWay(minorOf(from), to) : `v1.${minorOf(from) - 1}, then ${to}`;
  return {
    evidence: `runs Talos ${from}, which is more than one minor version from ${to}`,
    next: `Go in steps, with the latest patch of each: ${way}. For each, set talosVersion and run: firstboot up`,
  };
}

function ownObstacle({ running, mode }: NodeSoftware, { to }: TalosMove): Obstacle | undefined {
  if (running.platform === 'container') {
    return {
      evidence: `runs Talos ${running.version} in a container, which cannot be upgraded to ${to}`,
      next: `Start the container again from the image ghcr.io/siderolabs/talos:${to}, with its volumes, one node at a time. Then run: firstboot up`,
    };
  }
  if (mode !== 'no-reboot' && mode !== 'staged') return undefined;
  const next = 'Set its mode to auto, then run: firstboot up';
  return { evidence: `has the mode ${mode}, and its upgrade to Talos ${to} needs a reboot`, next };
}

function etcdObstacle(node: NodeSoftware, { from, to }: TalosMove, context: TalosContext): Obstacle | undefined {
  const crosses = minorOf(context.oldestControlPlane) >= NEWER_ETCD && minorOf(to) < NEWER_ETCD;
  if (node.role === 'worker' || !crosses || node.pinned.pinsEtcd) return undefined;
  return {
    evidence: `runs Talos ${from} with etcd 3.7, whose data the etcd 3.6 of ${to} cannot read`,
    next: `Set talosVersion back to ${from}. To go back all the same, set cluster.etcd.image to the etcd that runs now.`,
  };
}

/** The installer, where it gives the node the Talos that it runs now. */
export function asItRuns(node: NodeSoftware, image: string | undefined): string | undefined {
  const installer = parseInstaller(image);
  return installer && runsInstaller(node.running, installer) && !firmwareObstacle(node, installer) ? image : undefined;
}

export function judgeTalos(node: NodeSoftware, context: TalosContext): TalosVerdict {
  const { running, live, pinned, owesRebootFor } = node;
  const refuse = ({ evidence, next }: Obstacle): TalosVerdict => ({
    verdict: 'refuse',
    problem: nodeProblem('UnsafeUpgrade', node, evidence, next),
  });
  if (owesRebootFor !== undefined && owesRebootFor !== pinned.installer) {
    const image = asItRuns(node, pinned.installer);
    if (image) return { verdict: 'putBack', image, over: owesRebootFor };
    return refuse({
      evidence: `has ${owesRebootFor} installed and owes its reboot, and another install would overwrite the Talos that it runs`,
      next: 'Name that installer again and finish with: firstboot up. Then make the new change.',
    });
  }
  const asked = isAskedFor(node);
  const wanted = wantedInstaller(node);
  if (!wanted) {
    const named = parseInstaller(pinned.installer);
    if (!asked || pinned.installer === undefined || running.platform === 'container') return { verdict: 'none' };
    const next = "Give the image a tag that begins with its Talos's version, such as v1.13.9. Then run: firstboot up";
    const obstacle = named
      ? firmwareObstacle(node, named)
      : { evidence: 'would get an installer whose tag names no version, so no upgrade to it can be checked', next };
    return obstacle ? refuse(obstacle) : { verdict: 'none' };
  }

  const move = moveOf(node, wanted, context);
  const order = compareReleases(move.to, move.from);
  if (order < 0) {
    const meant = isBehind(node, context.downgradeTo);
    const lowered = compareReleases(parseInstaller(live.installer)?.version ?? move.to, move.from) >= 0;
    const crossing = etcdObstacle(node, move, context);
    if (crossing && (meant || lowered)) return refuse(crossing);
    const note = `Talos ${move.from} is newer than the config's ${move.to}, and is kept. Set talosVersion to ${move.from}, or a reinstall gets the older one. To go back, set roll.downgradeTo to ${move.to}.`;
    if (!meant) return { verdict: 'leave', note, behind: false };
  }
  const leave = (why: string): TalosVerdict => ({
    verdict: 'leave',
    note: `${describeTalos(move.from, running.schematic)} is not upgraded to the config's ${describeTalos(move.to, wanted.build?.schematic)}: ${why}`,
    behind: true,
  });
  if (context.notNow !== undefined) return leave(context.notNow);
  const own = ownObstacle(node, move);
  const obstacle =
    own ??
    versionObstacle(move, context) ??
    firmwareObstacle(node, wanted) ??
    extensionObstacle(node, move, context) ??
    configObstacle(node);
  if (!obstacle) return { verdict: 'upgrade', move };
  return asked || (!own && order !== 0 && isSupportedTalos(move.from))
    ? refuse(obstacle)
    : leave(`it ${obstacle.evidence}. ${obstacle.next}`);
}

/** One warning for all the nodes that a note is true of. */
export function notesOn(left: readonly { node: NodeSoftware; note: string }[]): string[] {
  return groupsOf(left, ({ note }) => note).map((group) => {
    const names = group.map(({ node }) => label(node));
    return `${listOf(names, 5)}: ${group[0].note}`;
  });
}
