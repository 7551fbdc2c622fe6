import type { ConfigFacts } from '../config/facts.js';
import { refusedKubernetes } from '../config/versions.js';
import { formatDuration } from '../duration.js';
import { identityMismatches, type MachineIdentity } from '../identity.js';
import { FIX_CONFIG, nodeProblem, type Problem } from '../problems.js';
import type { SpecNode } from '../spec/schema.js';
import { IF_NEWER, isNewerTalos, mayChangeTalos, NEWER_TALOS, TALOS_RANGE } from '../talos-range.js';
import { UPGRADE_RULES } from '../upgrade/talos-guards.js';
import { type BootedImage, imageProblems, type KnownExtensions } from './booted-image.js';
import type { Disk, ExpressionMatcher } from './disks.js';
import { approvalProblems, chooseDiskFor, dataProblems } from './install-disk.js';

export interface Link {
  name: string;
  /** With its alias. */
  altNames: string[];
  mac: string | undefined;
  permanentMac: string | undefined;
  /** As a device selector means it: an Ethernet link that has no kind. */
  physical: boolean;
  kind: string | undefined;
  /** Whether it is cabled. */
  carrier: boolean;
  driver: string | undefined;
  busPath: string | undefined;
  /** Whether the platform or the kernel arguments give it an IPv4 address, so that Talos runs no DHCP on it. */
  staticByPlatform?: boolean;
  /** Those of global scope, with prefix lengths. */
  addresses: string[];
}

export interface MachineNetwork {
  links: Link[];
  /** Of all links. */
  addresses: string[];
  resolvers: string[];
  /** From DHCP, the platform or its config; otherwise Talos's default, time.cloudflare.com. */
  timeServers?: string[];
}

/** A machine in maintenance mode, as it describes itself. */
export interface BlankMachine extends MachineNetwork {
  /** Talos's name for it, such as metal, aws or container. */
  platform: string | undefined;
  secureBoot: boolean | undefined;
  /** Otherwise it has booted through GRUB. */
  bootedWithUki?: boolean;
  /** Where it answered. */
  at: string;
  identity: MachineIdentity;
  disks: Disk[];
  /** Set where Talos is already on a disk, as with a disk image: it then installs nothing. */
  systemDisk: string | undefined;
  talosVersion: string | undefined;
  image: BootedImage;
  clockSynced: boolean | undefined;
  /** How far in our future it issued its certificate. A clock that is behind does not show here. */
  clockAheadMs: number;
}

export interface MachineVerdict {
  problems: Problem[];
  warnings: string[];
  /** The disk that is erased. Undefined also where Talos installs nothing. */
  disk: Disk | undefined;
  /** The disk that Talos is on already. Nothing on it is erased. */
  systemDisk?: Disk;
}

export interface JudgeOptions {
  /** The spec's `acknowledge`. */
  acknowledged?: readonly string[] | undefined;
  /** For a command that names the node whose data it gives up. Data that is not Talos's is held all the same. */
  erasesTalosData?: boolean | undefined;
  extensions?: KnownExtensions | undefined;
}

const MOST_CLOCK_SKEW_MS = 5 * 60_000;

export function versionProblems(
  node: SpecNode,
  facts: Pick<ConfigFacts, 'kubernetesVersions'>,
  talosVersion: string | undefined,
  acknowledged: readonly string[] = [],
): Problem[] {
  const name = talosVersion ? `Talos ${talosVersion}` : 'a Talos that reports no version, as those before 1.10 do';
  if (!mayChangeTalos(talosVersion, acknowledged)) {
    const evidence = `runs ${name}, and firstboot installs and changes Talos ${TALOS_RANGE}`;
    const next = isNewerTalos(talosVersion) ? IF_NEWER : 'Boot or upgrade it to one of those. Then start again.';
    return [nodeProblem('InvalidConfig', node, evidence, next)];
  }
  return [...new Set(Object.values(facts.kubernetesVersions))].flatMap((version) => {
    const accepted = refusedKubernetes(talosVersion, version);
    return accepted
      ? [
          nodeProblem(
            'InvalidConfig',
            node,
            `runs ${name}, which takes Kubernetes ${accepted}, but its config has ${version}`,
            FIX_CONFIG,
          ),
        ]
      : [];
  });
}

function identityProblems(node: SpecNode, machine: BlankMachine): Problem[] {
  const mismatches = identityMismatches(node.identity, machine.identity);
  if (mismatches.length === 0) return [];
  const evidence = `is not the machine that answers at ${machine.at}: ${mismatches.join('; ')}`;
  const onlyTheKey =
    identityMismatches({ ...node.identity, certFingerprint: undefined }, machine.identity).length === 0;
  const next = onlyTheKey
    ? "Talos makes a new key at each boot, at a new address or hostname, and on a timer. Put the latest fingerprint from the machine's console in its identity, then start again."
    : "Check the DHCP leases, correct the node's address or identity, and start again.";
  return [nodeProblem('WrongMachine', node, evidence, next)];
}

/** Such a machine takes its config and boots on, with no install and no reboot. */
export function isInstalled({ platform, systemDisk }: Pick<BlankMachine, 'platform' | 'systemDisk'>): boolean {
  return platform === 'container' || systemDisk !== undefined;
}

/** Whether this machine may be given this node's config. */
export function judgeMachine(
  node: SpecNode,
  facts: ConfigFacts | undefined,
  machine: BlankMachine,
  matcher: ExpressionMatcher,
  { acknowledged, erasesTalosData, extensions }: JudgeOptions = {},
): MachineVerdict {
  const problems = identityProblems(node, machine);
  const warnings: string[] = [];
  // The disks of the wrong machine say nothing about this node.
  if (problems.length > 0 || !facts) return { problems, warnings, disk: undefined };

  problems.push(...versionProblems(node, facts, machine.talosVersion, [NEWER_TALOS]));
  if (isNewerTalos(machine.talosVersion) && !acknowledged?.includes(NEWER_TALOS))
    warnings.push(`it runs Talos ${machine.talosVersion}, and firstboot has been tried with ${TALOS_RANGE}`);
  // An unsynced clock is no reason to refuse: the config may be what gives the machine a time server.
  if (machine.clockSynced === false)
    warnings.push('its clock is not in sync, and etcd and the kubelet start only once it is');
  else if (machine.clockAheadMs > MOST_CLOCK_SKEW_MS) {
    const evidence = `has a clock that is at least ${formatDuration(machine.clockAheadMs)} ahead of the service's, so its certificates would not be accepted`;
    problems.push(nodeProblem('ClockSkew', node, evidence, 'Correct whichever clock is wrong, then start again.'));
  }

  if (machine.platform === 'container')
    return { problems: [...problems, ...approvalProblems(node, undefined, 'kept')], warnings, disk: undefined };
  const choice = chooseDiskFor(node, facts.install, machine, matcher);
  if (!choice.found) {
    problems.push(
      nodeProblem('InstallDiskProblem', node, choice.evidence, `${choice.remedy}, then run: firstboot prepare`),
    );
    return { problems, warnings, disk: undefined };
  }
  const fate = machine.systemDisk ? 'kept' : 'erased';
  problems.push(
    ...approvalProblems(node, choice.disk, fate),
    ...dataProblems(node, choice.disk, fate, erasesTalosData),
  );
  if (fate === 'erased') {
    if (!acknowledged?.includes(UPGRADE_RULES.extensions))
      problems.push(...imageProblems(node, machine.image, facts.installer, extensions));
    return { problems, warnings, disk: choice.disk };
  }
  if (facts.install.by !== 'nothing')
    warnings.push(`Talos is already on ${machine.systemDisk} and stays there, whichever disk the config names`);
  return { problems, warnings, disk: undefined, systemDisk: choice.disk };
}
