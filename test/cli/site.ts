import { randomUUID } from 'node:crypto';
import { afterAll } from '@jest/globals';
import { stringify } from 'yaml';
import { type Simulator, startSimulator } from '../../src/simulator/simulator.js';
import { freshRange } from '../support/addresses.js';
import { Cli } from '../support/cli.js';

type Fields = Record<string, unknown>;

export interface SiteOptions {
  controlPlanes?: number;
  workers?: number;
  /** Further fields of cluster.yaml. */
  file?: Fields;
  env?: Record<string, string | undefined>;
}

/** A user with a cluster.yaml in their folder, and its machines in maintenance mode. */
export class Site {
  readonly name = `c${randomUUID().slice(0, 8)}`;
  readonly nodes: ({ name: string; role: string; address: string } & Fields)[] = [];
  readonly cli: Cli;
  readonly fields: Fields;
  sim!: Simulator;
  readonly #range = freshRange();

  constructor({ controlPlanes = 1, workers = 0, file = {}, env }: SiteOptions) {
    this.cli = new Cli(env);
    this.fields = file;
    for (let n = 1; n <= controlPlanes; n += 1) this.#declare(`cp${n}`, 'controlplane');
    for (let n = 1; n <= workers; n += 1) this.#declare(`w${n}`, 'worker');
    this.save();
  }

  get yaml(): string {
    const endpoint = `https://${this.address('cp1')}:6443`;
    const head = {
      cluster: this.name,
      endpoint,
      talosVersion: 'v1.12.6',
      kubernetesVersion: 'v1.34.3',
      installDisk: '/dev/sda',
    };
    return stringify({ ...head, ...this.fields, nodes: this.nodes });
  }

  address(name: string): string {
    return this.nodes.find((node) => node.name === name)!.address;
  }

  save(): void {
    this.cli.write('cluster.yaml', this.yaml);
  }

  async addWorker(name: string): Promise<void> {
    await this.sim.addMachine({ address: this.#declare(name, 'worker'), disks: [{ name: 'sda' }] });
    this.save();
  }

  /** The document of `up --yes`, which must succeed. */
  async up(...args: string[]) {
    const result = await this.cli.run(['up', '--yes', '--json', ...args]);
    if (result.code !== 0) throw new Error(`up exited with ${result.code}:\n${result.stderr}`);
    return result.json();
  }

  #declare(name: string, role: string): string {
    const [address] = this.#range.take(1) as [string];
    this.nodes.push({ name, role, address });
    return address;
  }
}

/** Call it at the top of a test file. */
export function sites(): (options?: SiteOptions) => Promise<Site> {
  const made: Site[] = [];
  afterAll(() => Promise.all(made.map((site) => site.cli.close().finally(() => site.sim?.stop()))));
  return async (options = {}) => {
    const site = new Site(options);
    made.push(site);
    site.sim = await startSimulator({
      machines: site.nodes.map(({ address }) => ({ address, disks: [{ name: 'sda' }] })),
    });
    return site;
  };
}
