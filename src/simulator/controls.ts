import { parseConfig, type WireguardLink } from './config.js';
import type { EtcdState } from './etcd.js';
import type { Machine } from './machine.js';
import { bare, isLoopback } from './network.js';
import type { DiskOptions, Faults, StepTimes } from './options.js';
import { NESTED_VOLUMES, type UserVolume } from './storage.js';
import { bootstrapRefusal } from './talos/bootstrap.js';

/** What a person in the machine room, or with talosctl, can see of a machine and do to it. None of it is a call. */
export class MachineControls {
  readonly address: string;
  readonly uuid: string;
  readonly mac: string;
  readonly serial: string;
  readonly #machine: Machine;

  constructor(machine: Machine) {
    this.#machine = machine;
    this.address = machine.id;
    ({ uuid: this.uuid, mac: this.mac, serial: this.serial } = machine.hardware);
  }

  /** `off`, `halted`, `maintenance`, `installing`, `rebooting`, `resetting`, `upgrading`, `booting` or `running`. */
  get stage(): string {
    return this.#machine.stage;
  }

  /** Installed, booted from its disk, with its API and services up. */
  get converged(): boolean {
    const { servicesUp, signer, installed } = this.#machine;
    return servicesUp && signer !== undefined && installed;
  }

  get hostname(): string {
    return this.#machine.hostname;
  }

  get addresses(): string[] {
    return this.#machine.addresses;
  }

  holdsVip(vip: string): boolean {
    return this.#machine.realm?.vipHolder(vip) === this.#machine;
  }

  get bootId(): string {
    return this.#machine.bootId;
  }

  get config(): string | undefined {
    return this.#machine.config?.text;
  }

  /** The config that its next boot uses. */
  get savedConfig(): string | undefined {
    return this.#machine.stored.config?.text;
  }

  get systemDisk(): string | undefined {
    return this.#machine.stored.systemDisk;
  }

  /** What the console shows in maintenance mode, for `--cert-fingerprint`. */
  get certFingerprint(): string {
    return this.#machine.apid.fingerprint;
  }

  get connections(): number {
    return this.#machine.world.journal.connections.get(this.address) ?? 0;
  }

  get etcd(): {
    state: EtcdState;
    hasData: boolean;
    healthy: boolean;
    apiServerUp: boolean;
    learner: boolean;
    members: string[];
    snapshotBytesSent: number;
  } {
    const { state, data, hasFiles, healthy, apiServerUp, snapshotBytesSent } = this.#machine.etcd;
    const members = data?.cluster.members.map((member) => member.hostname) ?? [];
    return {
      state,
      hasData: hasFiles,
      healthy,
      apiServerUp,
      learner: data?.member.learner ?? false,
      members,
      snapshotBytesSent,
    };
  }

  /** The versions that it runs, that its next boot takes, and that its other boot slot holds. */
  get talos(): { running: string; next: string | undefined; fallback: string | undefined } {
    const { running, next, fallback } = this.#machine.slots;
    return { running: running.tag, next: next?.tag, fallback: fallback?.tag };
  }

  /** The config's kernel arguments that it has booted with. */
  get kernelArgs(): string[] {
    return this.#machine.slots.running.kernelArgs ?? [];
  }

  get nodeReady(): boolean {
    return this.#machine.node?.ready ?? false;
  }

  /** Sets the faults that are named, and leaves the others. */
  setFaults(faults: Faults): void {
    this.#machine.setFaults(faults);
  }

  /** Holds for steps that have not begun. */
  setTimes(times: Partial<StepTimes>): void {
    this.#machine.times = { ...this.#machine.times, ...times };
  }

  /** The labels of a disk's partitions, or the file system that fills it. */
  labelsOn(disk: string): string[] {
    return this.#machine.storage.labelsOn(disk);
  }

  /** The user and raw volumes that its configs have made, and that are still on its disks. */
  get userVolumes(): UserVolume[] {
    return this.#machine.storage.userVolumes;
  }

  /** A disk that stays, by serial, WWID and size, keeps what it holds. */
  setDisks(disks: DiskOptions[]): void {
    this.#machine.storage.attach(disks);
  }

  setLease(address: string): void {
    if (!isLoopback(bare(address))) throw new Error(`The simulator listens on loopback only, and ${address} is not.`);
    this.#machine.lease = bare(address);
    this.#machine.apid.update();
  }

  /** Gives its API a new key, within this boot. */
  renewCertificate(): void {
    this.#machine.apid.renew();
  }

  powerOff(): void {
    this.#machine.halt('off', false);
  }

  powerOn(): void {
    if (this.#machine.phase === 'off') this.#machine.boot();
  }

  reboot(): void {
    this.#machine.reboot(false);
  }

  /** Restarts it, and picks the other boot slot at its console. */
  bootFallback(): void {
    if (!this.#machine.slots.switchSlots()) throw new Error(`${this.address} has no other boot slot.`);
    this.reboot();
  }

  /** Erases it without leaving etcd. It is in maintenance mode at once, with Talos still on its disk if asked. */
  wipe({ keepInstall = false }: { keepInstall?: boolean } = {}): void {
    const machine = this.#machine;
    machine.halt('off', false);
    if (keepInstall) machine.storage.eraseLabels(['STATE', 'EPHEMERAL', ...NESTED_VOLUMES]);
    else machine.storage.eraseDisk(machine.stored.systemDisk);
    machine.record('wiped');
    machine.boot();
  }

  /** Boots the ISO, which halts if a disk has Talos. */
  bootIso(): void {
    this.#machine.halt('off', false);
    this.#machine.boot('medium');
  }

  ejectMedium(): void {
    this.#machine.storage.ejectMedium();
  }

  /** As after a reset of STATE alone. It is in maintenance mode at once, with etcd's data still on its disk. */
  loseConfig(): void {
    this.#machine.halt('off', false);
    delete this.#machine.stored.config;
    this.#machine.boot('kexec');
  }

  /** Erases etcd's data, keeps the config and reboots. */
  wipeEtcd(): void {
    this.#machine.reboot(false);
    this.#machine.storage.eraseLabels(['EPHEMERAL', 'ETCD']);
    this.#machine.record('wiped', 'etcd');
  }

  /** Alters the snapshot that has been uploaded to it, as a failing disk would. */
  damageUpload(): void {
    const { etcd } = this.#machine;
    etcd.upload &&= { ...etcd.upload, hash: 'wrong' };
  }

  /** Bootstraps it by hand, and throws what Talos would answer if it refuses. */
  bootstrap(): void {
    const refusal = bootstrapRefusal(this.#machine);
    if (refusal) throw refusal;
    this.#machine.etcd.bootstrap();
  }

  /** Ends its 30 minutes of trying to join now. */
  giveUpJoining(): void {
    this.#machine.etcd.giveUp();
  }

  /** Gives a machine in maintenance mode its config by hand. */
  configure(config: string): void {
    if (this.#machine.phase !== 'maintenance') throw new Error(`${this.address} is not in maintenance mode.`);
    this.#machine.leaveMaintenance(parseConfig(config));
  }

  /** Changes its config by hand, live or for the next boot. */
  editConfig(edit: (config: string) => string, { staged = false }: { staged?: boolean } = {}): void {
    if (this.config === undefined) throw new Error(`${this.address} has no live config.`);
    const config = parseConfig(edit(this.config));
    this.#machine.save(config);
    if (staged) return;
    this.#machine.activate(config);
    this.#machine.record('config-changed');
  }

  /** Changes a live WireGuard link and not the config, until the next apply or boot. */
  editWireguard(edit: (link: WireguardLink) => void, name = 'wg0'): void {
    const link = this.#machine.wireguard.find((candidate) => candidate.name === name);
    if (!link) throw new Error(`${this.address} has no link ${name}.`);
    edit(link);
  }
}
