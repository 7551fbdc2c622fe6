import type { NetworkOptions } from './cards.js';

export type TalosVersion = '1.12' | '1.13' | '1.14';

/** How long each step takes, in milliseconds. */
export interface StepTimes {
  install: number;
  /** From a call that reboots a configured machine to its API going away. */
  shutdown: number;
  reboot: number;
  /** From the API coming up to cri and the kubelet being healthy. */
  services: number;
  /** From an accepted bootstrap call to etcd's first write. */
  etcdStart: number;
  /** From etcd's start to its first passed check, which is also when a learner is promoted. */
  etcdHealthy: number;
  /** From a peer being healthy to joining it as a learner. */
  join: number;
  apiServer: number;
  cni: number;
  healthPoll: number;
  /** How long each health check takes. A long time makes `talosctl health` stream slowly. */
  healthCheck: number;
  /** How long a bootstrap call waits for an unsynced clock. */
  timeSync: number;
  giveUpJoining: number;
  /** A control plane that is still booting after this long reboots. */
  bootTimeout: number;
  /** How long a Node still looks Ready with no kubelet: after its machine went down, and after a restore. */
  nodeGrace: number;
  crdEstablished: number;
  podTermination: number;
  imagePull: number;
  /** How long a changed kubelet takes to restart. */
  kubelet: number;
  /** From a change of a control plane pod's settings to the old pod stopping, and from there to the new one's start. */
  staticPodLag: number;
  staticPodStart: number;
  /** How long Talos's own drain waits for a disruption budget, or for a cordon that cannot be made. */
  talosDrain: number;
  /** How long Talos tries to leave an etcd that is not healthy. */
  etcdLeave: number;
}

export const QUICK_TIMES: StepTimes = {
  install: 200,
  shutdown: 100,
  reboot: 200,
  services: 100,
  etcdStart: 100,
  etcdHealthy: 100,
  join: 100,
  apiServer: 100,
  cni: 100,
  healthPoll: 100,
  healthCheck: 0,
  timeSync: 200,
  giveUpJoining: 30 * 60_000,
  bootTimeout: 70 * 60_000,
  nodeGrace: 0,
  crdEstablished: 100,
  podTermination: 100,
  imagePull: 0,
  kubelet: 100,
  staticPodLag: 100,
  staticPodStart: 100,
  talosDrain: 200,
  etcdLeave: 200,
};

export interface PartitionOptions {
  label?: string;
  /** In Talos's words, such as `xfs`, `extfs`, `luks` or `lvm2-pv`. */
  filesystem?: string;
  /** In bytes. Without it, a share of what is left. */
  size?: number;
}

export interface DiskContents {
  /** An earlier Talos: its boot partitions alone, or with STATE and EPHEMERAL too. It makes this the system disk. */
  talos?: 'image' | 'used';
  partitions?: PartitionOptions[];
  /** One that fills the disk, and its label. */
  filesystem?: string;
  label?: string;
  /** Talos cannot probe the disk, and so reports no volume for it. */
  unprobed?: boolean;
}

export interface DiskOptions {
  /** Such as `sda` or `/dev/sda`. */
  name: string;
  /** In bytes. */
  size?: number;
  model?: string;
  serial?: string;
  wwid?: string;
  transport?: string;
  busPath?: string;
  rotational?: boolean;
  readonly?: boolean;
  cdrom?: boolean;
  symlinks?: string[];
  holds?: DiskContents;
}

/** Conditions that last until they are cleared, also across reboots. */
export interface Faults {
  /** Accepts TCP connections and never answers. */
  silent?: boolean;
  /**
   * `fails` leaves the disk blank, and ends in maintenance mode. `fails-late` has partitioned it, and `boots-iso` has no
   * kexec after a good install: both end halted. `never-returns` stays off.
   */
  install?: 'fails' | 'fails-late' | 'boots-iso' | 'never-returns' | undefined;
  /** Stays off after its next reboot. */
  staysDown?: boolean;
  clockUnsynced?: boolean;
  /** Shifts the time that the machine reports. */
  clockOffsetMs?: number;
  /** cri does not come up, so that bootstrap is "not available yet". */
  criHeld?: boolean;
  /** The install does not end. */
  installHeld?: boolean;
  /** An accepted bootstrap call does not get as far as etcd's first write. */
  etcdHeld?: boolean;
  /** Its registry does not have this image. */
  unpullable?: 'etcd' | 'kubelet' | 'kube-apiserver' | 'kube-controller-manager' | undefined;
  staysLearner?: boolean;
  /** Cannot reach the etcd of its peers to join it. */
  cannotJoin?: boolean;
  nodeNotReady?: boolean;
  /** Its peers see its KubeSpan link as down. */
  kubespanDown?: boolean;
  /** Its etcd runs but reaches no peer, so its copy goes stale. */
  etcdCutOff?: boolean;
  /** A snapshot that is `cut` or `corrupt` still ends well. One that `stalls` never ends. */
  snapshot?: 'cut' | 'corrupt' | 'stalls' | undefined;
  /** Has no room for an uploaded snapshot. */
  diskFull?: boolean;
  /** Acknowledges a reset, and does nothing. */
  dropsResets?: boolean;
  /** A reset or legacy upgrade never gets past unmounting, while the API still answers. */
  hangsUnmounting?: boolean;
  /** Has no ISO or PXE, so it stays off when there is no Talos on its disk. */
  noBootMedium?: boolean;
  /** Its pulls do not end. Talos tells why only in its kernel log, also where the registry refuses its login. */
  registryDown?: boolean | 'denies';
  /** EPHEMERAL does not mount until it is wiped, so its boot never gets as far as cri and etcd. */
  corruptVar?: boolean;
  /** One of Talos's own warnings. */
  diagnostic?: 'kubelet-csr' | 'address-overlap' | undefined;
  /** The installer fails; or the new Talos's first boot goes back to the other slot, or never gets an API. */
  upgrade?: 'install-fails' | 'reverts' | 'hangs' | undefined;
}

export interface MachineOptions extends NetworkOptions {
  /** A loopback address: the machine's DHCP lease, and its name in the journal. */
  address: string;
  /** Talos's name for it: `metal` by default, `container`, or a cloud such as `aws`. */
  platform?: string;
  /** Starts in maintenance mode with Talos on its first disk, as from a disk image. */
  preinstalled?: boolean;
  secureBoot?: boolean;
  /** What DHCP or the platform gives it. */
  resolvers?: string[];
  /** What DHCP gives it. It then reaches no other time server. */
  timeServers?: string[];
  /** Talos's ISO is in its drive, before or after the disk in its boot order. Otherwise it has one only while blank. */
  medium?: 'first' | 'last';
  /** It boots through GRUB, so that its kernel arguments may be the config's. */
  grub?: boolean;
  disks?: DiskOptions[];
  /** The installer image that it starts out with, in place of `version`: any tag, and an Image Factory's schematic. */
  image?: string;
  /** Its first install follows the config's image even to an older release than it has booted, as Talos does. */
  installsOlder?: boolean;
  uuid?: string;
  mac?: string;
  serial?: string;
  version?: TalosVersion;
  times?: Partial<StepTimes>;
  faults?: Faults;
  /** Starts installed and booted with this config. */
  config?: string;
  off?: boolean;
}

export interface SimulatorOptions {
  machines: MachineOptions[];
  version?: TalosVersion;
  times?: Partial<StepTimes>;
  /** Starts with a running cluster for each identity among the machines that have a `config`. */
  running?: boolean;
}

export const RELEASES: Record<TalosVersion, { tag: string; kubernetesMinors: [number, number] }> = {
  '1.12': { tag: 'v1.12.6', kubernetesMinors: [30, 35] },
  '1.13': { tag: 'v1.13.9', kubernetesMinors: [31, 36] },
  '1.14': { tag: 'v1.14.0', kubernetesMinors: [32, 37] },
};
