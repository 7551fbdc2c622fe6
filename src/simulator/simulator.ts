import { parseConfig } from './config.js';
import { MachineControls } from './controls.js';
import { installDisk } from './disks.js';
import type { EtcdCluster } from './etcd-cluster.js';
import type { Intercept } from './intercepts.js';
import type { Journal } from './journal.js';
import type { Kubernetes } from './kubernetes/state.js';
import { Machine } from './machine.js';
import { bare, isLoopback } from './network.js';
import { QUICK_TIMES, type MachineOptions, type SimulatorOptions } from './options.js';
import type { Registry } from './registry.js';
import { World } from './world.js';

export type { MachineControls } from './controls.js';
export type { Intercept, Verdict } from './intercepts.js';
export type { Call, Journal, StateEvent } from './journal.js';
export type { Kubernetes } from './kubernetes/state.js';
export type { DiskOptions, Faults, MachineOptions, SimulatorOptions, StepTimes, TalosVersion } from './options.js';

export class Simulator {
  readonly #world = new World();
  readonly #options: SimulatorOptions;
  readonly #machines = new Map<string, { machine: Machine; controls: MachineControls }>();

  private constructor(options: SimulatorOptions) {
    this.#options = options;
  }

  static async start(options: SimulatorOptions): Promise<Simulator> {
    const simulator = new Simulator(options);
    try {
      simulator.#atOnce(() => options.machines.forEach((machine) => simulator.#add(machine)));
      if (options.running) {
        const founders = [...simulator.#world.realms.values()].map((realm) => [...realm.controlPlanes][0]);
        simulator.#atOnce(() => founders.forEach((founder) => founder?.etcd.bootstrap()));
      }
      await simulator.#listening();
      return simulator;
    } catch (error) {
      simulator.#halt();
      throw error;
    }
  }

  get journal(): Journal {
    return this.#world.journal;
  }

  get registry(): Registry {
    return this.#world.registry;
  }

  /** A kubelet or control plane component exits on any of these in its `extraArgs`. */
  get rejectedFlags(): Set<string> {
    return this.#world.rejectedFlags;
  }

  /** How many etcd clusters have ever formed, under all identities, recoveries among them. */
  get clustersFormed(): number {
    return this.#world.clustersFormed;
  }

  get machines(): MachineControls[] {
    return [...this.#machines.values()].map(({ controls }) => controls);
  }

  /** By the address that the machine was added with, wherever it has moved since. */
  machine(address: string): MachineControls {
    return this.#find(address).controls;
  }

  /** A machine may share its lease with an earlier one. It is then known as `<address>#2`. */
  async addMachine(options: MachineOptions): Promise<MachineControls> {
    const controls = this.#add(options);
    await this.#listening();
    return controls;
  }

  /** The Kubernetes cluster that a machine is part of; without an address, the one that formed last. */
  kubernetes(address?: string): Kubernetes {
    const machine = address === undefined ? undefined : this.#find(address).machine;
    const found = machine ? (machine.etcd.data?.cluster.kubernetes ?? machine.node?.cluster) : this.#world.newest;
    if (!found) throw new Error('No such cluster has formed.');
    return found;
  }

  /** The etcd cluster whose data a machine holds. */
  etcd(address: string): Pick<EtcdCluster, 'dbSize' | 'snapshotFile' | 'alarms'> {
    const found = this.#find(address).machine.etcd.data?.cluster;
    if (!found) throw new Error(`${address} holds no etcd data.`);
    return found;
  }

  /** `off` frees the endpoint's port, so that another server can take it. */
  async setKubernetesApi(state: 'on' | 'off' | 'silent'): Promise<void> {
    this.#world.kubernetesApi = state;
    for (const realm of this.#world.realms.values())
      for (const endpoint of realm.endpoints.values()) endpoint.restart();
    await this.#listening();
  }

  /** Returns the way to remove it. */
  intercept(intercept: Intercept): () => void {
    return this.#world.intercepts.add(intercept);
  }

  /** Resolves once the condition holds. It is tried after every call and event, and between them. */
  async until(condition: () => unknown, timeoutMs = 120_000): Promise<void> {
    const end = Date.now() + timeoutMs;
    while (!condition()) {
      if (this.#world.failure) throw this.#world.failure;
      if (Date.now() > end) throw new Error(`The simulator never reached: ${String(condition)}`);
      await new Promise<void>((resolve) => {
        const wake = (): void => {
          clearTimeout(timer);
          unwatch();
          resolve();
        };
        const timer = setTimeout(wake, 25);
        const unwatch = this.journal.watch(wake);
      });
    }
    await this.#listening();
  }

  /** Throws if the simulation itself went wrong at any time. */
  async stop(): Promise<void> {
    this.#halt();
    await this.#listening();
  }

  #halt(): void {
    for (const { machine } of this.#machines.values()) machine.halt('off', false);
  }

  #find(address: string): { machine: Machine; controls: MachineControls } {
    const found = this.#machines.get(bare(address));
    if (!found) throw new Error(`No machine was added at ${address}.`);
    return found;
  }

  #add(options: MachineOptions): MachineControls {
    const lease = bare(options.address);
    if (!isLoopback(lease)) throw new Error(`The simulator listens on loopback only, and ${options.address} is not.`);
    let suffix = '';
    for (let count = 2; this.#machines.has(lease + suffix); count += 1) suffix = `#${count}`;
    const version = options.version ?? this.#options.version ?? '1.12';
    const times = { ...QUICK_TIMES, ...this.#options.times, ...options.times };
    const machine = new Machine(this.#world, options.address + suffix, options, version, times);
    const controls = new MachineControls(machine);
    this.#machines.set(lease + suffix, { machine, controls });
    if (options.config !== undefined) {
      const config = parseConfig(options.config);
      const disk = installDisk(machine.disks, config.install) ?? machine.disks[0];
      if (disk && !machine.installed) machine.storage.install(disk.dev_path, config);
      machine.slots.preinstall(config);
      machine.stored.config = config;
    }
    if (!options.off) machine.boot();
    return controls;
  }

  #atOnce(begin: () => void): void {
    const steps: (() => void)[] = [];
    this.#world.skipped = steps;
    try {
      begin();
      for (const step of steps) step();
    } finally {
      this.#world.skipped = undefined;
    }
  }

  async #listening(): Promise<void> {
    await Promise.all([this.#world.talosPorts.settled(), this.#world.kubernetesPorts.settled()]);
    if (this.#world.failure) throw this.#world.failure;
  }
}

export function startSimulator(options: SimulatorOptions): Promise<Simulator> {
  return Simulator.start(options);
}
