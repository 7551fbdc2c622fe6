// The upgrade of Talos in both its flows: what the workflow does, and what a machine makes of its calls.
import type { ChangeJob, TalosJob } from '../../../src/activities/roll/job.js';
import { digestOf } from '../../../src/adapters/digest.js';
import type { ChangeResult } from '../../../src/adapters/talos/change.js';
import type { InstallResult } from '../../../src/adapters/talos/upgrades.js';
import type { Call, Machine } from './cluster.js';
import { CONFIGS, SECRETS } from './inputs.js';
import type { Work } from './operations.js';
import { applyChange, awaitNode } from './product.js';
import type { World } from './world.js';
import { type ActivityContext } from '../../../src/activities/runtime/context.js';

const { awaitTalos, installTalos, rebootIntoTalos } = await import('../../../src/activities/upgrade/talos.js');

const PINS = CONFIGS.map((config, version) => {
  const talos = `v1.13.${version}`;
  const text = `${config.text}  install:\n    image: ghcr.io/siderolabs/installer:${talos}\n`;
  SECRETS.set(`lab/upgrade-${version}`, { config: text });
  return { talos, text, configKey: `upgrade-${version}`, configDigest: digestOf(text) };
});

/** Each install of a machine, with the boot that it was made in. */
const installs = new WeakMap<Machine, { talos: string; boot: number; call: Call; endsAt: number }[]>();

/** Every other machine begins at Talos 1.12, which takes the legacy call, so one upgrade has both flows. */
export function talosOf(machine: Machine): string {
  const booted = installs.get(machine)?.findLast(({ boot }) => boot < machine.boot);
  return booted?.talos ?? (Number(machine.id) % 2 === 0 ? 'v1.12.6' : 'v1.13.0');
}

function put(machine: Machine, call: Call, image: string, endsAt: number): void {
  const install = { talos: image.split(':')[1]!, boot: machine.boot, call, endsAt };
  installs.set(machine, [...(installs.get(machine) ?? []), install]);
}

const refused = <Why extends string>(why: Why) => ({ outcome: 'refused', why, reason: why }) as const;

/** Talos checks etcd just before it acts, and drops the call while it is on its way down. */
export function legacyUpgrade(
  { cluster }: World,
  machine: Machine,
  call: Call,
  image: string,
  force: boolean,
): ChangeResult<'etcd'> {
  const { members } = cluster;
  if (!force && (members.length === 2 || !members.every((it) => cluster.votes(it)))) return refused('etcd');
  cluster.seen.add('upgraded: by the legacy call');
  if (machine.stage !== 'rebooting') put(machine, call, image, 0);
  cluster.restart(machine, call);
  return { outcome: 'accepted' };
}

/** A second install in one boot overwrites the Talos that runs. */
export function lifecycleInstall(
  { cluster, clock }: World,
  machine: Machine,
  call: Call,
  image: string,
): InstallResult {
  const earlier = installs.get(machine)?.findLast(({ boot }) => boot === machine.boot);
  if (earlier && clock.now < earlier.endsAt) return refused('busy');
  if (!image.includes('siderolabs')) return refused('not-pulled');
  cluster.seen.add('upgraded: by the lifecycle service');
  if (earlier && !call.unfenced && !earlier.call.unfenced)
    cluster.violations.push(`${clock.now} ${call.what} is the second on ${machine.name} before its reboot`);
  put(machine, call, image, clock.now + clock.between(5000, 60_000));
  return { outcome: 'accepted' };
}

export async function upgrade(
  { activity, members, version }: Work,
  jobOf: (machine: Machine, pin: (typeof CONFIGS)[number]) => (step: ActivityContext) => ChangeJob,
) {
  const pin = PINS[version]!;
  for (const machine of members) {
    const call = { kind: 'talos', from: talosOf(machine), to: pin.talos } as const;
    const act = <T>(work: (job: TalosJob) => Promise<T>, lastTry = false) =>
      activity((step) => work(Object.assign(jobOf(machine, pin)(step), { call: { ...call, lastTry } })), undefined);
    for (const lastTry of [false, true]) {
      if ((await act(installTalos)) === 'owes-reboot') await act(rebootIntoTalos);
      if ((await act(awaitTalos, lastTry)) === 'upgraded') break;
    }
    await act(applyChange);
    await act(awaitNode);
  }
}
