import { digestOf } from '../../adapters/digest.js';
import type {
  AuthenticatedTarget,
  FaultKind,
  Reading,
  Resource,
  ResourceName,
  ServerCertificate,
  Target,
} from '../../adapters/talos/port.js';
import { at, textAt } from '../../domain/config/tree.js';
import { contentsOf, discoveredVolumeSchema } from '../../domain/preflight/disk-contents.js';
import { diskSchema } from '../../domain/preflight/disks.js';
import type { Machine } from '../../domain/preflight/machine.js';
import type { Step } from '../runtime/step.js';
import { bootedImageOf } from './booted-image.js';
import { hardwareOf } from './hardware.js';
import { NETWORK, networkOf } from './network.js';

export type Observation<Name extends ResourceName> =
  | { state: 'ours'; resources: Reading<Name>['resources'] }
  | { state: 'maintenance'; machine: Machine }
  | { state: 'foreign' }
  | { state: 'unknown'; kind: FaultKind; reason: string };

const HARDWARE = [
  'machineStatus',
  'systemInformation',
  ...NETWORK,
  'platform',
  'securityState',
  'disks',
  'volumes',
  'systemDisk',
  'version',
  'extensions',
  'timeStatus',
] as const;
const STAGES = [
  'booting',
  'installing',
  'maintenance',
  'running',
  'rebooting',
  'shutting down',
  'resetting',
  'upgrading',
];

/** Faults after which the machine may be in maintenance mode or another cluster's, which an insecure read tells apart. */
const NOT_OUR_CERTIFICATE: FaultKind[] = ['unknown-authority', 'server-certificate-dates'];

export function stageOf(machineStatus: Resource[]): string {
  return STAGES.find((stage) => stage === textAt(machineStatus[0]?.spec, 'stage')) ?? 'unknown';
}

export function versionOf(version: Resource[]): string | undefined {
  return /^v?\d+\.\d+\.\d+[\w.-]{0,30}$/.exec(textAt(version[0]?.spec, 'version') ?? '')?.[0];
}

export function platformNameOf(platform: Resource[]): string | undefined {
  return /^[\w-]{1,30}$/.exec(textAt(platform[0]?.spec, 'platform') ?? '')?.[0];
}

/** The text of a machine config resource, which is a secret. */
export function configOf(config: Resource[]): string | undefined {
  const text = config[0]?.spec;
  return typeof text === 'string' ? text : undefined;
}

export function configDigestOf(config: Resource[]): string | undefined {
  const text = configOf(config);
  return text === undefined ? undefined : digestOf(text);
}

function machineOf(
  address: string,
  reading: Reading<(typeof HARDWARE)[number]>,
  certificate: ServerCertificate,
  now: number,
): Machine | undefined {
  const { disks, systemDisk, version, timeStatus, platform, securityState } = reading.resources;
  const parsedDisks = diskSchema.array().safeParse(disks.map(({ spec }) => spec)).data;
  const network = networkOf(reading.resources);
  // A list that cannot be read leaves the contents of every disk unknown.
  const volumes = discoveredVolumeSchema.array().safeParse(reading.resources.volumes.map(({ spec }) => spec)).data;
  const secureBoot = at(securityState[0]?.spec, 'secureBoot');
  const synced = at(timeStatus[0]?.spec, 'synced');
  return (
    parsedDisks && {
      at: address,
      identity: {
        ...hardwareOf(reading.resources),
        certFingerprint: certificate.fingerprint,
        certIssuer: certificate.issuer,
      },
      ...network,
      platform: platformNameOf(platform),
      secureBoot: typeof secureBoot === 'boolean' ? secureBoot : undefined,
      disks: parsedDisks.map((disk) => ({ ...disk, contents: contentsOf(disk.dev_path, volumes ?? []) })),
      systemDisk: textAt(systemDisk[0]?.spec, 'devPath'),
      talosVersion: versionOf(version),
      image: bootedImageOf(reading.resources),
      clockSynced: typeof synced === 'boolean' ? synced : undefined,
      clockAheadMs: Math.max(0, certificate.notBefore - now),
    }
  );
}

/** What answers at an address without credentials. `foreign` here means only that it is configured. */
export async function observeInsecurely(
  step: Pick<Step, 'talos' | 'now'>,
  target: Target,
): Promise<Exclude<Observation<never>, { state: 'ours' }>> {
  const answer = await step.talos.read({ ...target, credentials: undefined }, HARDWARE);
  if (!answer.ok) {
    return answer.kind === 'certificate-required'
      ? { state: 'foreign' }
      : { state: 'unknown', kind: answer.kind, reason: answer.reason };
  }
  const stage = stageOf(answer.value.resources.machineStatus);
  if (stage !== 'maintenance')
    return { state: 'unknown', kind: 'other', reason: `it has no config of ours yet, and its stage is ${stage}` };
  const machine =
    answer.value.certificate && machineOf(target.address, answer.value, answer.value.certificate, step.now());
  return machine
    ? { state: 'maintenance', machine }
    : { state: 'unknown', kind: 'unreadable', reason: 'its list of disks is not readable' };
}

async function observeOnce<Name extends ResourceName>(
  step: Step,
  target: AuthenticatedTarget,
  names: readonly Name[],
): Promise<Observation<Name>> {
  const answer = await step.talos.read(target, names);
  if (answer.ok) return { state: 'ours', resources: answer.value.resources };
  const unknown = { state: 'unknown', kind: answer.kind, reason: answer.reason } as const;
  if (!NOT_OUR_CERTIFICATE.includes(answer.kind)) return unknown;
  const insecure = await observeInsecurely(step, target);
  return insecure.state === 'foreign' && answer.kind !== 'unknown-authority' ? unknown : insecure;
}

/** What a node is now, with the named resources if it is ours. `likelyBlank` spares such a machine a failed handshake. */
export async function observeNode<Name extends ResourceName>(
  step: Step,
  target: AuthenticatedTarget,
  names: readonly Name[],
  likelyBlank = false,
): Promise<Observation<Name>> {
  const blank = likelyBlank ? await observeInsecurely(step, target) : undefined;
  // Credentials make no difference to a machine that takes no connection.
  const down = blank?.state === 'unknown' && (blank.kind === 'silent' || blank.kind === 'refused');
  if (blank?.state === 'maintenance' || down) return blank;
  const observed = await observeOnce(step, target, names);
  // A machine that takes our config between the two reads looks foreign, so that takes a second round.
  return observed.state === 'foreign' ? observeOnce(step, target, names) : observed;
}
