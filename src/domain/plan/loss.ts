// All that a plan erases, and what a run that stops has to say of where it stopped.
import { describeHardware } from '../identity.js';
import { describeContents, describeSize, isUserVolume } from '../preflight/disk-contents.js';
import type { PlannedDisk } from '../preflight/install-disk.js';
import { label, listOf, type Problem } from '../problems.js';
import type { Departure, LocalVolume } from '../removal/types.js';
import { restoreCommand } from '../restore/decision.js';
import { shellWord } from '../shell-word.js';
import type { NodeRef } from '../spec/views.js';
import type { AnyPlan, RemovalPlan, RestorePlan } from './plan.js';
import { type PlanStep, stepsOf } from './steps.js';

export interface Loss {
  /** What goes from each machine, such as "etcd's data on /dev/sda". */
  erases: (NodeRef & { what: string })[];
  /** Sentences on what else follows. */
  consequences: string[];
}

export function diskText({ path, sizeBytes, model, serial, wwid }: PlannedDisk): string {
  const facts = [describeSize(sizeBytes), model, serial && `serial ${serial}`, wwid && `WWID ${wwid}`];
  return `${path} (${facts.filter(Boolean).join(', ')})`;
}

function withContents(disk: PlannedDisk): string {
  return `${diskText(disk)}${disk.contents ? `, which holds ${describeContents(disk.contents)}` : ''}`;
}

function volumeText(volume: LocalVolume): string {
  if (volume.kind === 'hostPath') return `the hostPath volume ${volume.name} of the pod ${volume.pod}`;
  if (volume.kind === 'persistentVolume')
    return `the local volume ${volume.name}${volume.claim ? ` of the claim ${volume.claim}` : ''}`;
  return volume.kind === 'more'
    ? `${volume.name} more local volumes`
    : `the user volume ${volume.name}, which is a folder of /var`;
}

/** `what` goes from a node, and with it its volumes. Text in their place says why they are not known. */
function lossOn(
  { name, address }: NodeRef,
  what: readonly string[],
  volumes: LocalVolume[] | string | undefined,
): Loss {
  return {
    erases: [...what, ...(Array.isArray(volumes) ? volumes.map(volumeText) : [])].map((it) => ({
      name,
      address,
      what: it,
    })),
    consequences:
      typeof volumes === 'string'
        ? [`The local volumes of ${label({ name, address })} cannot be listed: ${volumes}.`]
        : [],
  };
}

function departureLoss(
  { command }: RemovalPlan,
  { member, presence, action, wipeDisks, lockedVolumes, volumes }: Departure,
): Loss {
  const who = label(member);
  const disk = 'systemDisk' in presence && presence.systemDisk ? ` on ${diskText(presence.systemDisk)}` : '';
  const data = member.role === 'controlplane' ? "its config, etcd's data and /var" : 'its config and /var';
  const { erases, consequences } = lossOn(
    member,
    [
      ...(action === 'reset' ? [`${data}${disk}`] : []),
      ...wipeDisks.map((it) => `all of ${withContents(it)}`),
      ...lockedVolumes.map((name) => `the volume ${name}, whose keys are locked to STATE`),
    ],
    volumes,
  );
  const kept = ('dataDisks' in presence ? presence.dataDisks : []).filter(
    (it) => !wipeDisks.some(({ path }) => path === it.path),
  );
  const spared = (('systemDisk' in presence && presence.systemDisk?.contents?.volumes) || []).flatMap(
    ({ label: name }) => (isUserVolume(name) && !lockedVolumes.includes(name) ? name : []),
  );
  const hardware = command !== 'destroy' && member.hardware && describeHardware(member.hardware);
  const notes = [
    hardware && `${who} is the machine with ${hardware}.`,
    action === 'stop' && `${who} is a container. Talos stops it and erases nothing, so its volumes are left to you.`,
    action === 'none' && `${who} is in maintenance mode already.`,
    action === 'forget' &&
      `${who} is given up, and is not erased: ${'reason' in presence ? presence.reason : 'it is in maintenance mode with its data'}.`,
    ...consequences,
    action === 'reset' &&
      spared.length > 0 &&
      `${who} keeps ${listOf(spared)} on its system disk, with all that is in it.`,
    ...kept.map((it) => {
      const locked =
        it.contents?.volumes.flatMap(({ label: name }) => (lockedVolumes.includes(name) ? name : [])) ?? [];
      const how =
        action === 'reset'
          ? ` To erase it too, add: --wipe-disk ${shellWord((command === 'destroy' ? `${member.name}:` : '') + it.path)}`
          : '';
      return `${who} keeps ${withContents(it)}${locked.length > 0 ? `, but nothing will open ${listOf(locked)}` : ''}.${how}`;
    }),
  ];
  return { erases, consequences: notes.filter((it) => typeof it === 'string' && it !== '') as string[] };
}

function whatFollows({
  command,
  cluster,
  departures: [first],
  survivors,
  successor,
  steps,
  warnings,
}: RemovalPlan): string[] {
  const backup = stepsOf(steps, 'snapshot').length > 0 ? ['A backup of etcd is taken first.'] : [];
  if (command === 'destroy') {
    const ends = `This ends ${cluster}, with all that runs in it. Its schedules and routes go; its keys, backups and history stay.`;
    return [
      ends,
      ...(backup.length + warnings.length > 0 ? backup : ['The file has backup: false, so no last backup is taken.']),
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

function removalLosses(plan: RemovalPlan): Loss[] {
  const { departures, successor } = plan;
  const installs = successor?.disk
    ? [{ ...successor, what: `on the new machine, all of ${withContents(successor.disk)}` }]
    : [];
  return [...departures.map((it) => departureLoss(plan, it)), { erases: installs, consequences: whatFollows(plan) }];
}

function restoreLosses({ mode, wipes, steps, snapshot, volumes }: RestorePlan): Loss[] {
  const installs = stepsOf(steps, 'install');
  const configured = installs.flatMap(({ node, disk }) => (disk ? [] : label(node)));
  const consequences = [
    mode === 'continue'
      ? 'A restore of this backup is under way. This finishes it, and wipes no control plane.'
      : `etcd goes back to ${snapshot.takenAt}: ${stepsOf(steps, 'recover')[0]?.node} recovers from the backup, and the other control planes join it.`,
    wipes.length > 0 && 'An etcd that still gives a snapshot is backed up first.',
    wipes.some(({ container }) => container) &&
      'A container cannot erase its own data. The run stops after that backup, and says what to do.',
    configured.length > 0 && `These get their config, and no disk of theirs is erased: ${listOf(configured)}.`,
  ];
  const wiped = {
    ETCD: 'the partition ETCD. /var and the config stay',
    EPHEMERAL: 'EPHEMERAL (/var): etcd, images, logs and any local volumes there. The config stays',
  };
  return [
    ...wipes.map((it) =>
      lossOn(it, [it.container ? 'etcd' : wiped[it.partition]], it.container ? undefined : volumes[it.address]),
    ),
    ...installs.flatMap(({ node, disk }) => (disk ? lossOn(node, [withContents(disk)], undefined) : [])),
    { erases: [], consequences: consequences.filter((it) => typeof it === 'string') },
  ];
}

/** Empty for the plan of `up`, whose steps name each disk. */
export function lossOf(plan: AnyPlan): Loss {
  const all = 'departures' in plan ? removalLosses(plan) : 'wipes' in plan ? restoreLosses(plan) : [];
  return { erases: all.flatMap(({ erases }) => erases), consequences: all.flatMap(({ consequences }) => consequences) };
}

/** Adds to the problems of the step at `index` what has been lost by then. `saved` are the backups of what was wiped. */
export function explainStop(
  plan: AnyPlan,
  index: number,
  problems: readonly Problem[],
  saved: readonly string[],
): Problem[] {
  const adding = (more: string, next = ''): Problem[] =>
    problems.map((it) => ({ ...it, message: `${it.message} ${more}`, next: it.next + next }));
  const step = plan.steps[index];
  if (step?.kind === 'snapshot')
    return adding(
      `The run stopped before ${step.before}. To go on without a snapshot, set backup: false in the file and run firstboot prepare.`,
    );
  if (plan.command === 'rotate' && !plan.steps.slice(0, index).some(({ kind }) => kind === 'rotated'))
    return adding('The rotation is half done, and the stored credentials work.').map((it) => ({
      ...it,
      next: it.next.replaceAll('firstboot up', 'firstboot rotate'),
    }));
  if (!('wipes' in plan)) return [...problems];
  const at = (kind: PlanStep['kind']): number => plan.steps.findIndex((it) => it.kind === kind);
  const [{ id }, names] = [plan.snapshot, listOf(plan.wipes.map(({ name }) => name))];
  if (index > at('restartKubelets'))
    return adding(`etcd is restored from ${id}, and needs no other restore.`, ' From here on, that is: firstboot up');
  if (index > at('recover') || problems.some(({ message }) => message.includes('Nothing was wiped.')))
    return [...problems];
  if (index < at('wipe')) return adding('Nothing was wiped.');
  if (!names || plan.wipes.some(({ container }) => container)) return [...problems];
  if (index === at('wipe')) return adding(`etcd may have been wiped on ${names}.`);
  const kept = saved.map((it) => ` What it held is kept as ${it}.`).join('');
  const again = problems.some(({ next }) => next.includes('firstboot restore'))
    ? ''
    : ` Then run: ${restoreCommand(id)}`;
  return adding(`etcd has been wiped on ${names}, and holds no data until a restore finishes.${kept}`, again);
}
