// One read of a machine: who answers at an address, and the resources that were asked for.
import { fault } from '../adapters/talos/faults.js';
import type {
  Answer,
  AuthenticatedTarget,
  FaultKind,
  Reading,
  ResourceName,
  ServerCertificate,
  Target,
} from '../adapters/talos/port.js';
import type { Talos } from '../adapters/talos/talos.js';
import { at, textAt } from '../domain/config/tree.js';
import type { BlankMachine } from '../domain/preflight/machine.js';
import {
  bootedImageOf,
  disksOf,
  hardwareOf,
  NETWORK,
  networkOf,
  platformNameOf,
  stageOf,
  versionOf,
} from './resources.js';
import type { ActivityContext } from './runtime/context.js';

export type Observation<Name extends ResourceName> =
  | { state: 'ours'; resources: Reading<Name>['resources'] }
  | { state: 'maintenance'; machine: BlankMachine }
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
/** Faults after which the machine may be in maintenance mode or another cluster's, which an insecure read tells apart. */
const NOT_OUR_CERTIFICATE: FaultKind[] = ['unknown-authority', 'server-certificate-dates'];

function machineOf(
  address: string,
  reading: Reading<(typeof HARDWARE)[number]>,
  certificate: ServerCertificate,
  now: number,
): BlankMachine | undefined {
  const { systemDisk, version, timeStatus, platform, securityState } = reading.resources;
  const parsedDisks = disksOf(reading.resources);
  const network = networkOf(reading.resources);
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
      bootedWithUki: at(securityState[0]?.spec, 'bootedWithUKI') === true,
      disks: parsedDisks,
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
  context: Pick<ActivityContext, 'talos' | 'now'>,
  target: Target,
): Promise<Exclude<Observation<never>, { state: 'ours' }>> {
  const answer = await context.talos.read({ ...target, credentials: undefined }, HARDWARE);
  if (!answer.ok) {
    return answer.kind === 'certificate-required'
      ? { state: 'foreign' }
      : { state: 'unknown', kind: answer.kind, reason: answer.reason };
  }
  const stage = stageOf(answer.value.resources.machineStatus);
  if (stage !== 'maintenance')
    return { state: 'unknown', kind: 'other', reason: `it has no config of ours yet, and its stage is ${stage}` };
  const machine =
    answer.value.certificate && machineOf(target.address, answer.value, answer.value.certificate, context.now());
  return machine
    ? { state: 'maintenance', machine }
    : { state: 'unknown', kind: 'unreadable', reason: 'its list of disks is not readable' };
}

async function observeOnce<Name extends ResourceName>(
  context: ActivityContext,
  target: AuthenticatedTarget,
  names: readonly Name[],
): Promise<Observation<Name>> {
  const answer = await context.talos.read(target, names);
  if (answer.ok) return { state: 'ours', resources: answer.value.resources };
  const unknown = { state: 'unknown', kind: answer.kind, reason: answer.reason } as const;
  if (!NOT_OUR_CERTIFICATE.includes(answer.kind)) return unknown;
  const insecure = await observeInsecurely(context, target);
  return insecure.state === 'foreign' && answer.kind !== 'unknown-authority' ? unknown : insecure;
}

/** What a node is now, with the named resources if it is ours. `likelyBlank` spares such a machine a failed handshake. */
export async function observeNode<Name extends ResourceName>(
  context: ActivityContext,
  target: AuthenticatedTarget,
  names: readonly Name[],
  likelyBlank = false,
): Promise<Observation<Name>> {
  const blank = likelyBlank ? await observeInsecurely(context, target) : undefined;
  // Credentials make no difference to a machine that takes no connection.
  const down = blank?.state === 'unknown' && (blank.kind === 'silent' || blank.kind === 'refused');
  if (blank?.state === 'maintenance' || down) return blank;
  const observed = await observeOnce(context, target, names);
  // A machine that takes our config between the two reads looks foreign, so that takes a second round.
  return observed.state === 'foreign' ? observeOnce(context, target, names) : observed;
}

/**
 * A value that changes each time that Talos starts on the node. A container has its host's boot id, which outlasts a
 * restart and even a new container, so the time at which its machined came up is added.
 */
export async function readBoot(
  talos: Talos,
  target: AuthenticatedTarget,
  platform: string | undefined,
): Promise<Answer<string>> {
  const bootId = await talos.bootId(target);
  if (!bootId.ok || platform !== 'container') return bootId;
  const services = await talos.services(target);
  if (!services.ok) return services;
  const machined = services.value.find(({ id, healthy }) => id === 'machined' && healthy);
  return machined ? { ok: true, value: `${bootId.value}@${machined.changedAt}` } : fault('unreadable');
}
