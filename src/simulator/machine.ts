import { randomBytes, randomUUID } from 'node:crypto';
import { isIP } from 'node:net';
import { type Addressing, addressingOf, type Card, type NetworkOptions } from './cards.js';
import { type BootPath, BootSlots } from './boot-slots.js';
import { Clock } from './clock.js';
import type { Config, WireguardLink } from './config.js';
import { sha256 } from './digest.js';
import type { Disk } from './disks.js';
import { Etcd } from './etcd.js';
import { install } from './first-install.js';
import type { EventType } from './journal.js';
import { Kubelet } from './kubelet.js';
import type { KubeNode } from './kubernetes/state.js';
import { bare, inSubnets, sortAddresses } from './network.js';
import type { Faults, MachineOptions, StepTimes, TalosVersion } from './options.js';
import type { Pair } from './pki.js';
import type { Realm } from './realm.js';
import { Sequencer } from './sequencer.js';
import { Storage } from './storage.js';
import { Apid } from './talos/apid.js';
import { runInstaller } from './talos/installer.js';
import { KernelLog } from './talos/logs.js';
import type { World } from './world.js';

export type Phase = 'off' | 'halted' | 'maintenance' | 'installing' | 'rebooting' | 'booted';

const MOUNT_FAILURE =
  '[talos] controller failed {"component": "controller-runtime", "controller": "block.MountController", "error": "failed to mount \\"EPHEMERAL\\": failed to mount: structure needs cleaning"}';

const signerOf = ({ ca, acceptedCAs }: Config): Machine['signer'] => ({ ...ca, accepted: [ca.crt, ...acceptedCAs] });

/** One machine's life: maintenance mode, install, reboots and services. */
export class Machine {
  readonly hardware: { uuid: string; mac: string; serial: string };
  readonly platform: string;
  readonly secureBoot: boolean;
  readonly resolvers: string[];
  readonly network: NetworkOptions;
  readonly nodeId = randomBytes(32).toString('base64url').replace(/[-_]/g, 'x');
  readonly etcd = new Etcd(this);
  readonly apid = new Apid(this);
  readonly storage = new Storage(this);
  readonly kubelet = new Kubelet(this);
  readonly sequencer = new Sequencer(this);
  readonly slots: BootSlots;
  readonly clock: Clock;
  log = new KernelLog();
  disks: Disk[] = [];
  lease: string;
  faults: Faults;
  phase: Phase = 'off';
  bootId = '';
  bootedAt = 0;
  /** What survives a reboot, besides etcd's data. */
  stored: { systemDisk?: string; config?: Config } = {};
  config: Config | undefined;
  /** The last config saved during this boot. */
  persistent: Config | undefined;
  realm: Realm | undefined;
  /** The authority behind the API certificate, and those that the API accepts. A worker has both from trustd. */
  signer: (Pair & { accepted: string[] }) | undefined;
  servicesUp = false;
  unattended: { phase: string; error?: string } | undefined;
  node: KubeNode | undefined;
  wireguard: WireguardLink[] = [];
  cancelRollback: (() => void) | undefined;
  private readonly timers = new Set<NodeJS.Timeout>();
  private held: (() => void)[] = [];

  constructor(
    readonly world: World,
    readonly id: string,
    options: MachineOptions,
    version: TalosVersion,
    public times: StepTimes,
  ) {
    this.lease = bare(options.address);
    const seed = sha256(this.lease);
    this.hardware = {
      uuid: options.uuid ?? seed.replace(/^(.{8})(.{4}).(.{3}).(.{3})(.{12}).*/, '$1-$2-4$3-8$4-$5'),
      mac: options.mac ?? `02${seed.slice(32, 42).replace(/../g, ':$&')}`,
      serial: options.serial ?? `SIM${seed.slice(42, 52).toUpperCase()}`,
    };
    this.platform = options.platform ?? 'metal';
    this.secureBoot = options.secureBoot ?? false;
    this.resolvers = options.resolvers ?? [];
    this.network = this.mode === 'container' ? { ...options, staticByPlatform: true } : options;
    this.faults = { ...options.faults };
    this.clock = new Clock(this, options.timeServers);
    this.slots = new BootSlots(this, version, options);
    this.storage.attach(this.mode === 'container' ? [] : (options.disks ?? [{ name: 'sda' }]));
    if (options.preinstalled && this.disks[0]) this.storage.install(this.disks[0].dev_path);
  }

  /** The release that it runs now, which decides how it behaves. */
  get version(): TalosVersion {
    return this.slots.running.version;
  }

  get tag(): string {
    return this.slots.running.tag;
  }

  /** It has taken a call that ends this boot, and still answers. */
  get shuttingDown(): boolean {
    return this.sequencer.current !== undefined;
  }

  get mode(): 'metal' | 'cloud' | 'container' {
    if (this.platform === 'container') return 'container';
    return this.platform === 'metal' || this.platform === 'equinixMetal' ? 'metal' : 'cloud';
  }

  /** A container has no disk, and counts as installed. */
  get installed(): boolean {
    return this.mode === 'container' || this.stored.systemDisk !== undefined;
  }

  /** What the kernel reports. A container's is its host's, and so outlasts its restarts. */
  get kernelBootId(): string {
    return this.mode === 'container' ? this.world.hostBootId : this.bootId;
  }

  get hostname(): string {
    const automatic = this.config ? this.hardware.mac.slice(-8) : this.lease;
    return this.config?.hostname.split('.')[0] || `talos-${automatic.replace(/[.:]+/g, '-')}`;
  }

  get cards(): (Card & Addressing)[] {
    const { link = 'eth0', otherLinks = [] } = this.network;
    const cards: Card[] = [
      { name: link, mac: this.hardware.mac.toLowerCase(), carrier: true, lease: this.lease, first: true },
      ...otherLinks.map((card) => {
        const mac = `06${sha256(this.id + card.name)
          .slice(0, 10)
          .replace(/../g, ':$&')}`;
        return { mac, carrier: true, ...card, first: false };
      }),
    ];
    return cards.map((card) => ({ ...card, ...addressingOf(card, cards, this.network, this.config) }));
  }

  /** The addresses of its network cards, with prefix lengths. */
  get prefixes(): string[] {
    return this.cards.flatMap((card) => card.prefixes);
  }

  get addresses(): string[] {
    return sortAddresses([...this.prefixes, ...this.wireguard.flatMap((link) => link.addresses)].map(bare));
  }

  /** With no subnet pinned, Talos takes the lowest address, which may be the mesh's. */
  get etcdAddresses(): string[] {
    const subnets = this.config?.etcdSubnets ?? [];
    return inSubnets(this.addresses, subnets).slice(0, subnets.length > 0 ? undefined : 1);
  }

  get kubeletAddresses(): string[] {
    const allowed = inSubnets(this.addresses, this.config?.kubeletSubnets ?? []);
    return [4, 6].flatMap((family) => allowed.find((address) => isIP(address) === family) ?? []);
  }

  get stage(): string {
    if (this.sequencer.current) return this.sequencer.current;
    if (this.phase !== 'booted') return this.phase;
    return this.servicesUp && this.signer && (!this.config?.controlPlane || this.etcd.released) ? 'running' : 'booting';
  }

  record(type: EventType, detail?: string): void {
    this.world.journal.addEvent(this.id, type, detail);
  }

  /** Runs a step of this boot after its time. */
  after(ms: number, step: () => void): void {
    if (this.world.skipped) this.world.skipped.push(step);
    else this.deadline(ms, step);
  }

  /** Like a step, but never skipped. Returns the way to cancel it. */
  deadline(ms: number, action: () => void): () => void {
    const timer = setTimeout(
      () => {
        this.timers.delete(timer);
        action();
      },
      Math.min(ms, 2 ** 31 - 1),
    );
    this.timers.add(timer);
    return () => {
      clearTimeout(timer);
      this.timers.delete(timer);
    };
  }

  setFaults(faults: Faults): void {
    this.faults = { ...this.faults, ...faults };
    if (faults.silent === false) this.apid.cut('ignored');
    for (const step of this.held.splice(0)) step();
    if (this.config) this.kubelet.follow(this.config);
    this.realm?.settle();
  }

  boot(path: BootPath = 'firmware', afterInstall = false): void {
    const { staged } = this.slots;
    this.slots.staged = undefined;
    if (staged) runInstaller(this, staged, 'legacy');
    const outcome = this.faults.noBootMedium && !this.installed ? 'hangs' : staged ? 'again' : this.slots.load(path);
    if (outcome === 'hangs' || outcome === 'reverts') this.record(outcome === 'hangs' ? 'hung' : 'reverted', 'booting');
    if (outcome === 'hangs') return this.halt('off', false);
    if (outcome === 'halts') return this.halt('halted', false);
    if (outcome !== 'boots') return this.reboot(false);
    this.log = new KernelLog();
    this.clock.start(afterInstall || !this.stored.config);
    this.bootId = randomUUID();
    this.bootedAt = Date.now();
    const { config } = this.stored;
    this.phase = config ? 'booted' : 'maintenance';
    if (config?.install.unattended) this.unattended = { phase: 'installed' };
    if (config) this.activate(config);
    else this.apid.update();
    if (!config) for (const realm of this.world.realms.values()) realm.announced.delete(this);
    this.record(config ? 'came-back' : 'maintenance');
    if (config) this.startServices();
  }

  /** Ends this boot. A graceful end lets replies that are under way arrive. */
  halt(next: 'off' | 'halted' | 'rebooting', graceful: boolean): void {
    const wasUp = !['off', 'halted', 'rebooting'].includes(this.phase);
    for (const timer of this.timers) clearTimeout(timer);
    this.timers.clear();
    this.held = [];
    this.wireguard = [];
    this.phase = next;
    this.servicesUp = false;
    this.sequencer.clear();
    this.kubelet.stop();
    const { realm } = this;
    if (this.node?.ready) this.node.looksReadyUntil = Date.now() + this.times.nodeGrace;
    this.config = this.persistent = this.realm = this.signer = this.unattended = this.node = undefined;
    this.etcd.stop();
    this.apid.update();
    if (!graceful) this.apid.cut('all');
    realm?.leave(this);
    if (wasUp) this.record('went-down');
    if (next === 'halted') this.record('halted');
  }

  reboot(graceful = true, path: BootPath = 'firmware', afterInstall = false): void {
    this.halt('rebooting', graceful);
    this.after(this.times.reboot, () =>
      this.faults.staysDown ? this.halt('off', false) : this.boot(path, afterInstall),
    );
  }

  /** Talos answers a call that ends its boot first, and stops its services afterwards. */
  shutDown(end: () => void): string {
    return this.sequencer.start('rebooting', end);
  }

  /** Stops etcd and the kubelet, and leaves the API up. */
  stopServices(): void {
    this.servicesUp = false;
    if (this.node?.ready) this.node.looksReadyUntil = Date.now() + this.times.nodeGrace;
    this.node = undefined;
    this.kubelet.stop();
    this.etcd.stop();
    this.record('services-stopped');
    this.realm?.settle();
  }

  save(config: Config): void {
    this.persistent = config;
    if (this.installed) this.stored.config = config;
  }

  /** Makes a config the live one. */
  activate(config: Config): void {
    const trust = (it?: Config): string => [it?.token, it?.ca.crt, it?.acceptedCAs].join();
    const asksAgain = !config.controlPlane && trust(config) !== trust(this.config);
    this.config = config;
    this.wireguard = structuredClone(config.wireguard);
    if (config.controlPlane) this.signer = signerOf(config);
    this.apid.update();
    if (this.phase === 'installing' && this.version === '1.12') return;
    this.storage.provisionUserVolumes();
    if (!this.realm) {
      this.realm = this.world.realmOf(config);
      this.realm.enter(this);
    } else if (asksAgain) this.realm.certify(this);
    this.realm.announce(this);
    // A kubelet registers only when it starts, so a Node that was deleted stays away.
    if (this.node?.cluster.nodes.has(this.node.name)) this.realm.register(this);
    this.kubelet.follow(config);
    this.etcd.createManifests();
    if (config.controlPlane) this.realm.settle();
  }

  certify(trustd: Config): void {
    this.signer = signerOf(trustd);
    this.apid.update();
  }

  /** Takes the first config. A machine that has Talos on its disk carries on booting. */
  leaveMaintenance(config: Config): void {
    const { installed } = this;
    const beside = config.install.unattended;
    this.phase = installed || beside ? 'booted' : 'installing';
    if (beside) this.unattended = { phase: installed ? 'installed' : 'installing' };
    this.save(config);
    this.activate(config);
    if (this.phase === 'booted') this.startServices();
    if (!installed) install(this, config);
  }

  private startServices(): void {
    this.storage.provision();
    if (this.faults.corruptVar) return this.log.add(MOUNT_FAILURE);
    this.after(this.times.services, () =>
      this.unless('criHeld', () => {
        this.servicesUp = true;
        this.record('services-up');
        if (!this.installed) return;
        if (this.config) this.kubelet.start(this.config);
        this.realm?.register(this);
        if (!this.config?.controlPlane) return;
        this.etcd.start();
        this.deadline(this.times.bootTimeout, () => this.stage === 'booting' && this.reboot(false));
        this.realm?.settle();
      }),
    );
  }

  unless(fault: 'criHeld' | 'installHeld', step: () => void): void {
    if (this.faults[fault]) this.held.push(() => this.unless(fault, step));
    else step();
  }
}
