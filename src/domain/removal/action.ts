// What is done with a machine that leaves, or why nothing may be.
import type { AppliedMember } from '../applied.js';
import { describeHardware } from '../identity.js';
import type { PlannedDisk } from '../preflight/install-disk.js';
import { WIPE_FROM_MEDIUM } from '../preflight/medium.js';
import { label, listOf, nodeProblem, type Problem } from '../problems.js';
import { shellWord } from '../shell-word.js';
import type { NodeRef } from '../spec/views.js';
import { isNamed, type RemovalRequest } from '../request.js';
import type { DepartedNode, Departure, Presence, RemovalAction } from './types.js';

/** The command that starts a request again. */
export function commandOf(request: RemovalRequest): string {
  if (request.command !== 'destroy')
    return `firstboot ${request.command} ${shellWord(request.node)}${'gone' in request && request.gone ? ' --gone' : ''}`;
  return `firstboot destroy${request.gone.length > 0 ? ` --gone ${shellWord(request.gone.join(','))}` : ''}`;
}

function withGone(request: RemovalRequest, { address }: AppliedMember): string {
  if (request.command === 'destroy') return commandOf({ ...request, gone: [...request.gone, address] });
  return commandOf(request.command === 'remove' ? { ...request, gone: true } : request);
}

/** Whether the user has said that the machine will never answer. */
export function isGone(request: RemovalRequest, member: NodeRef): boolean {
  if (request.command === 'destroy') return request.gone.some((it) => isNamed(member, it));
  return request.command === 'remove' && request.gone;
}

export function decideAction(
  request: RemovalRequest,
  member: AppliedMember,
  presence: Presence,
): RemovalAction | Problem {
  const gone = isGone(request, member);
  const ifGone = `Only if it is gone for good, run: ${withGone(request, member)}`;
  switch (presence.state) {
    case 'running':
      if (!gone) return presence.platform === 'container' ? 'stop' : 'reset';
      return nodeProblem('InvalidSpec', member, 'answers, so it is not gone', 'Start again without --gone for it.');
    case 'wiped':
      return 'none';
    case 'unbooted': {
      if (gone || request.command === 'replace') return 'forget';
      const evidence =
        "is in maintenance mode, where Talos takes no reset, and its disk still holds the cluster's data";
      const next = `Give it its config with talosctl apply-config --insecure, then start again. Or erase that disk yourself: ${WIPE_FROM_MEDIUM}, and run: ${withGone(request, member)}`;
      return nodeProblem('DiskHoldsData', member, evidence, next);
    }
    case 'unreadable': {
      const next = 'Check the talosconfig and the clocks with: firstboot verify. Then start again.';
      return nodeProblem('NodeUnreachable', member, `answers, but cannot be read: ${presence.reason}`, next);
    }
    case 'silent':
    case 'foreign':
    case 'other': {
      // A container that an earlier run has stopped stays silent.
      if (gone || request.command === 'replace' || member.leaving === 'stop') return 'forget';
      const type = ({ silent: 'NodeUnreachable', foreign: 'ForeignNode', other: 'WrongMachine' } as const)[
        presence.state
      ];
      return nodeProblem(
        type,
        member,
        `is not there: ${presence.reason}`,
        `Bring it back, then start again. ${ifGone}`,
      );
    }
  }
}

/** The data disks that `named` picks on a machine, or why one of them cannot be erased. */
export function disksToWipe(
  member: AppliedMember,
  presence: Presence,
  named: readonly string[],
): { disks: PlannedDisk[]; problems: Problem[] } {
  const have = 'dataDisks' in presence ? presence.dataDisks : [];
  const matching = (given: string): PlannedDisk[] =>
    have.filter(({ path, serial, wwid }) => [path, serial, wwid].includes(given));
  const problems = named.flatMap((given) => {
    const found = matching(given);
    // An earlier run has reset this machine, and the disk with it.
    if (presence.state === 'wiped' && found.length === 0) return [];
    const why =
      presence.state !== 'running'
        ? 'only a running node takes a reset'
        : found.length !== 1 &&
          `that names ${found.length === 0 ? 'none' : 'several'} of its disks with data (${listOf(have.map(({ path }) => path)) || 'it has none'})`;
    const next = 'Correct --wipe-disk or leave it out, then start again.';
    return why ? [nodeProblem('InvalidSpec', member, `cannot have "${given}" erased: ${why}`, next)] : [];
  });
  return { disks: [...new Set(named.flatMap(matching))], problems };
}

export const OUTCOMES = { reset: 'wiped', none: 'wiped', stop: 'stopped', forget: 'gone' } as const;

export function departedNode({ member: { name, address }, presence, action, wipeDisks }: Departure): DepartedNode {
  const disksWiped = wipeDisks.map(({ path }) => path);
  const all = 'dataDisks' in presence ? presence.dataDisks.map(({ path }) => path) : [];
  return {
    name,
    address,
    outcome: OUTCOMES[action],
    disksWiped,
    disksKept: all.filter((it) => !disksWiped.includes(it)),
  };
}

/** What is left to the user once a machine has departed. */
export function leftoverWarnings({ member, action }: Departure): string[] {
  if (action === 'stop')
    return [
      `${label(member)} is a container, which Talos stops and cannot erase. Delete it with its volumes: they hold the cluster's keys.`,
    ];
  const which = member.hardware && describeHardware(member.hardware);
  return action === 'forget'
    ? [
        `${label(member)}${which ? `, ${which},` : ''} was not erased, and its disk holds the cluster's keys. Erase or destroy that disk.`,
      ]
    : [];
}

/** The wipe of STATE makes a volume unreadable whose keys are locked to it, so that must be named as a data disk is. */
export function lockedVolumes(
  request: RemovalRequest,
  member: AppliedMember,
  presence: Presence,
  named: readonly string[],
): { volumes: string[]; problems: Problem[] } {
  if (!('declaredVolumes' in presence) || presence.platform === 'container') return { volumes: [], problems: [] };
  const volumes = (presence.declaredVolumes ?? []).flatMap(({ name, lost }) => (lost === 'locked' ? name : []));
  const wiped = disksToWipe(member, presence, named).disks.flatMap(({ contents }) => contents?.volumes ?? []);
  const unnamed = volumes.filter((name) => !named.includes(name) && !wiped.some((it) => it.label === name));
  const words = unnamed.map((name) => (request.command === 'destroy' ? `${member.name}:${name}` : name));
  const evidence = `has volumes whose keys are locked to STATE, so that its reset makes them unreadable for ever: ${listOf(unnamed)}`;
  const next = `Copy their data away, or give them a key without lockToState. To lose them, add: --wipe-disk ${shellWord(words.join(','))}`;
  return { volumes, problems: unnamed.length > 0 ? [nodeProblem('DiskHoldsData', member, evidence, next)] : [] };
}
