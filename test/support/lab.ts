import { randomBytes } from 'node:crypto';
import type { WorkflowHandle } from '@temporalio/client';
import { digestOf, sha256 } from '../../src/adapters/digest.js';
import type { SecretPath } from '../../src/adapters/store/secret-store.js';
import type { SpecInput } from '../../src/domain/spec/schema.js';
import type { RunStatus } from '../../src/domain/status.js';
import { startSimulator } from '../../src/simulator/simulator.js';
import { freshRange } from './addresses.js';
import { clusterConfigs } from './configs.js';
import { failureOf, type RunFailure, type Service } from './service.js';

type SimulatorOptions = Parameters<typeof startSimulator>[0];
type Configs = ReturnType<typeof clusterConfigs>;
type ConfigOptions = Partial<Parameters<Configs['config']>[0]>;
type SpecNodeInput = SpecInput['nodes'][number];

export interface NodeOptions {
  machine?: Partial<SimulatorOptions['machines'][number]>;
  config?: ConfigOptions;
  spec?: Partial<SpecNodeInput>;
}

export interface LabOptions extends Partial<Pick<SimulatorOptions, 'version' | 'times' | 'running'>> {
  /** Named cp1, cp2... and w1, w2... One control plane and no worker by default. */
  controlPlanes?: number;
  workers?: number;
  /** The machines start with their configs. With `running` they also start as a healthy cluster. */
  configured?: boolean;
  /** The endpoint is a spare address that acts as a load balancer, unless it is set here. */
  configs?: Partial<Parameters<typeof clusterConfigs>[0]>;
  nodes?: Record<string, NodeOptions>;
  spec?: Partial<SpecInput>;
  range?: ReturnType<typeof freshRange>;
}

/** Simulated machines, their configs in a service's store, and the spec that pins them. */
export class Lab {
  readonly name = `lab-${randomBytes(4).toString('hex')}`;
  readonly id = `cluster/${this.name}`;
  readonly service: Service;
  readonly range: ReturnType<typeof freshRange>;
  readonly configs: Configs;
  /** The config text that each node is pinned to. */
  readonly texts = new Map<string, string>();
  readonly spec: SpecInput;
  sim!: Awaited<ReturnType<typeof startSimulator>>;
  readonly #options: LabOptions;
  readonly #machineAddresses = new Map<string, string>();

  constructor(service: Service, options: LabOptions = {}) {
    this.service = service;
    this.#options = options;
    this.range = options.range ?? freshRange();
    this.configs = clusterConfigs({ endpoint: this.range.at(250), name: this.name, ...options.configs });
    this.spec = { cluster: this.name, nodes: [], ...options.spec, roll: { soak: '1ms', ...options.spec?.roll } };
  }

  async open(): Promise<this> {
    const { controlPlanes = 1, workers = 0, version, times, running, nodes } = this.#options;
    const names = [
      ...Array.from({ length: controlPlanes }, (_, i) => `cp${i + 1}`),
      ...Array.from({ length: workers }, (_, i) => `w${i + 1}`),
    ];
    await this.put('talosconfig', { talosconfig: this.configs.talosconfig });
    const machines = [];
    for (const name of names) machines.push(await this.#declare(name, nodes?.[name]));
    const configured = running || this.#options.configured;
    this.sim = await startSimulator({
      version,
      times,
      running,
      machines: machines.map((machine, index) => ({
        ...(configured && { config: this.texts.get(names[index]!) }),
        ...machine,
      })),
    });
    return this;
  }

  /** A new machine in maintenance mode, with its node in the spec. */
  async addNode(name: string, options?: NodeOptions): Promise<void> {
    await this.sim.addMachine(await this.#declare(name, options));
  }

  async #declare(name: string, options: NodeOptions = {}) {
    const role = name.startsWith('cp') ? 'controlplane' : 'worker';
    // Addresses 200 to 250 are left for leases and endpoints.
    const count = this.#machineAddresses.size;
    const address = this.range.at(count < 180 ? 11 + count : 71 + count);
    this.spec.nodes.push({ name, role, address, configDigest: '', ...options.spec });
    await this.pin(name, this.config(name, options.config));
    const machine = { address: this.node(name).maintenanceAddress ?? this.node(name).address, ...options.machine };
    this.#machineAddresses.set(name, machine.address);
    return machine;
  }

  config(name: string, options?: ConfigOptions): string {
    return this.configs.config({ role: this.node(name).role, hostname: name, ...options });
  }

  /** Stores a config for a node, and pins it in the spec. */
  async pin(name: string, text: string): Promise<void> {
    await this.put(`nodes/${name}`, { config: text });
    this.texts.set(name, text);
    this.node(name).configDigest = digestOf(text);
  }

  node(name: string): SpecNodeInput {
    return this.spec.nodes.find((node) => node.name === name)!;
  }

  machine(name: string) {
    return this.sim.machine(this.#machineAddresses.get(name)!);
  }

  /** The workflow id of a node's turn. */
  childId(name: string): string {
    return `node/${this.node(name).address}/${this.machine(name).mac.toLowerCase()}`;
  }

  path(key: string): SecretPath {
    const { mount = 'secret', prefix = `talos/${this.name}` } = this.spec.store ?? {};
    return { mount, key: prefix ? `${prefix}/${key}` : key };
  }

  get ledgerPath(): SecretPath {
    return { mount: 'secret', key: `talos/_ledger/${sha256(this.configs.clusterId)}` };
  }

  /** Writes the next version of a key under the cluster's prefix, or of any path. */
  async put(key: string | SecretPath, fields: Record<string, unknown>): Promise<void> {
    const path = typeof key === 'string' ? this.path(key) : key;
    const read = await this.service.store.read(path);
    await this.service.store.write(path, fields, read.state === 'absent' ? 0 : read.version);
  }

  /** The fields of a key, with its `version`. Undefined if it is not there. */
  async get(key: string | SecretPath) {
    const read = await this.service.store.read(typeof key === 'string' ? this.path(key) : key);
    return read.state === 'present' ? { ...JSON.parse(JSON.stringify(read.fields)), version: read.version } : undefined;
  }

  ledger() {
    return this.get(this.ledgerPath);
  }

  /** Starts a workflow with the spec, under the cluster's id. */
  start(type = 'applyCluster', changes: Partial<SpecInput> = {}): Promise<WorkflowHandle> {
    return this.service.start(
      type,
      { ...this.spec, ...changes },
      this.id,
      ...(type === 'applyCluster' ? [{ yes: true }] : []),
    );
  }

  async boot(changes: Partial<SpecInput> = {}) {
    return (await this.start('applyCluster', changes)).result();
  }

  bootFailure(changes: Partial<SpecInput> = {}): Promise<RunFailure> {
    return failureOf(this.boot(changes));
  }

  statusWhen(test: (status: RunStatus) => unknown): Promise<RunStatus> {
    return this.service.statusWhen(this.id, test);
  }

  async close(): Promise<void> {
    await this.service.client.workflow
      .getHandle(this.id)
      .terminate()
      .catch(() => {});
    await this.sim?.stop();
  }
}
