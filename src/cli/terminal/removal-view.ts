// What remove, replace and destroy will erase, and what came of them.
import { diskText } from '../../domain/apply/describe.js';
import { describeHardware } from '../../domain/apply/members.js';
import type { PlannedDisk } from '../../domain/plan.js';
import { describeContents } from '../../domain/preflight/disk-contents.js';
import { label, listOf } from '../../domain/problems.js';
import type {
  DepartedNode,
  Departure,
  DestroyResult,
  RemovalPlan,
  RemoveResult,
  ReplaceResult,
} from '../../domain/removal/types.js';
import { shellWord } from '../../domain/shell-word.js';
import type { Spec } from '../../domain/spec/schema.js';
import { EXIT, type Line, type Outcome } from '../session/call.js';
import type { Loss } from '../session/confirm.js';
import { ingressOutcome } from './ingress-view.js';
import { count, paint, warningLines } from './text.js';

function withContents(disk: PlannedDisk): string {
  return `${diskText(disk)}${disk.contents ? `, which holds ${describeContents(disk.contents)}` : ''}`;
}

function erasuresOf({ member, presence, wipeDisks, volumes }: Departure, erased: boolean): Loss['erases'] {
  const disk = 'systemDisk' in presence && presence.systemDisk ? ` on ${diskText(presence.systemDisk)}` : '';
  const data = member.role === 'controlplane' ? "its config, etcd's data and /var" : 'its config and /var';
  const lost = (Array.isArray(volumes) ? volumes : []).map((it) =>
    it.kind === 'hostPath'
      ? `the hostPath volume ${it.name} of the pod ${it.pod}`
      : `the local volume ${it.name}${it.claim ? ` of the claim ${it.claim}` : ''}`,
  );
  const all = [...(erased ? [`${data}${disk}`] : []), ...wipeDisks.map((it) => `all of ${withContents(it)}`), ...lost];
  return all.map((what) => ({ name: member.name, address: member.address, what }));
}

function notesOn(
  { command }: RemovalPlan,
  { member, presence, fate, wipeDisks, volumes }: Departure,
  erased: boolean,
): string[] {
  const who = label(member);
  const kept = ('dataDisks' in presence ? presence.dataDisks : []).filter(
    (it) => !wipeDisks.some(({ path }) => path === it.path),
  );
  const prefix = command === 'destroy' ? `${member.name}:` : '';
  const hardware = command !== 'destroy' && member.hardware && describeHardware(member.hardware);
  const why = 'reason' in presence ? presence.reason : 'it is in maintenance mode with its data';
  return [
    ...(hardware ? [`${who} is the machine with ${hardware}.`] : []),
    ...(fate === 'stop'
      ? [`${who} is a container. Talos stops it and erases nothing, so its volumes are left to you.`]
      : []),
    ...(fate === 'none' ? [`${who} is in maintenance mode already.`] : []),
    ...(fate === 'forget' && !erased ? [`${who} is given up, and is not erased: ${why}.`] : []),
    ...(typeof volumes === 'string' ? [`The local volumes of ${who} cannot be listed: ${volumes}.`] : []),
    ...kept.map((disk) => {
      const how = fate === 'reset' ? ` To erase it too, add: --wipe-disk ${shellWord(prefix + disk.path)}` : '';
      return `${who} keeps ${withContents(disk)}.${how}`;
    }),
  ];
}

function whatFollows(
  { command, cluster, departures: [first], survivors, successor }: RemovalPlan,
  spec: Spec,
): string[] {
  const backup = spec.backup ? ['A backup of etcd is taken first.'] : [];
  if (command === 'destroy') {
    const last = spec.backup ? backup : ['The file has no backup block, so no last backup is taken.'];
    return [
      `This ends ${cluster}, with all that runs in it. Its schedules and routes go; its keys, backups and history stay.`,
      ...last,
    ];
  }
  if (!first) return ['No machine is erased: an earlier run has taken it out. This one finishes what is left.'];
  const { member } = first;
  const etcd = `${member.name} leaves etcd, which keeps ${listOf(survivors.map(({ name }) => name))}.`;
  const identity = successor?.hardware && describeHardware(successor.hardware);
  const heir = successor
    ? `the machine at ${successor.address}${identity ? ` (${identity})` : ''}`
    : 'the same machine';
  return [
    ...(member.role === 'controlplane' ? [...backup, etcd] : []),
    command === 'replace' ? `Its Node is deleted, and ${heir} becomes ${member.name}.` : 'Its Node is deleted.',
  ];
}

export function lossOf(plan: RemovalPlan, spec: Spec): Loss {
  const { departures, successor } = plan;
  // `replace` boots such a machine in order to reset it.
  const erased = ({ fate, presence }: Departure): boolean =>
    fate === 'reset' || (presence.state === 'unbooted' && plan.command === 'replace' && !successor);
  return {
    erases: [
      ...departures.flatMap((it) => erasuresOf(it, erased(it))),
      ...(successor?.disk
        ? [{ ...successor, what: `on the new machine, all of ${withContents(successor.disk)}` }]
        : []),
    ],
    consequences: [...departures.flatMap((it) => notesOn(plan, it, erased(it))), ...whatFollows(plan, spec)],
  };
}

const OUTCOMES = { wiped: 'erased and in maintenance mode', stopped: 'stopped', gone: 'given up' };

function diskLines({ name, disksWiped, disksKept }: DepartedNode): string[] {
  return [
    ...(disksWiped.length > 0 ? [`Erased on ${name}: ${listOf(disksWiped)}.`] : []),
    ...(disksKept.length > 0 ? [`Still holding data on ${name}: ${listOf(disksKept)}.`] : []),
  ];
}

function changeOutcome(result: RemoveResult, headline: Line): Outcome {
  const { cluster, node, snapshot, meshUpdated, warnings } = result;
  const ingress = result.ingress && ingressOutcome(cluster, result.ingress);
  const lines = [
    ...warningLines(warnings),
    headline,
    ...(node ? diskLines(node) : []),
    ...(snapshot ? [`The backup from before is ${snapshot}.`] : []),
    ...(meshUpdated.length > 0 ? [`Updated the mesh peers of ${listOf(meshUpdated)}.`] : []),
    ...(ingress?.lines ?? []),
  ];
  return { code: ingress?.code ?? EXIT.done, json: result, lines };
}

export function removeOutcome(result: RemoveResult, name: string): Outcome {
  const { node, cluster } = result;
  const machine = node ? `: its machine is ${OUTCOMES[node.outcome]}.` : ', as it was before.';
  return changeOutcome(result, [paint('green', `${node?.name ?? name} is out of ${cluster}`), machine]);
}

export function replaceOutcome(result: ReplaceResult): Outcome {
  const { installed, healthy, cluster } = result;
  const state = healthy
    ? `${cluster} is healthy.`
    : `another node of ${cluster} is down, so its health was not checked.`;
  const outcome = changeOutcome(result, [paint('green', `${label(installed)} is replaced`), `, and ${state}`]);
  return healthy ? outcome : { ...outcome, code: EXIT.findings };
}

export function destroyOutcome(result: DestroyResult, path: string): Outcome {
  const { cluster, nodes, snapshot, schedules, warnings } = result;
  const counts = Object.entries(OUTCOMES).flatMap(([outcome, words]) => {
    const { length } = nodes.filter((it) => it.outcome === outcome);
    return length > 0 ? [`${count(length, 'machine')} ${words}`] : [];
  });
  const lines = [
    ...warningLines(warnings),
    [paint('green', `${cluster} is destroyed`), `: ${counts.join(', ')}.`],
    ...nodes.flatMap(diskLines),
    ...(snapshot ? [`Its last backup is ${snapshot}.`] : []),
    ...(schedules.length > 0 ? [`Deleted the schedules ${schedules.join(', ')}.`] : []),
    `Its keys and history stay. Build it again with: firstboot up ${shellWord(path)}`,
  ];
  return { json: result, lines };
}
