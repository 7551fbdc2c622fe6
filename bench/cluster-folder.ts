import assert from 'node:assert/strict';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { execa } from 'execa';
import { stringify } from 'yaml';
import type { SpecInput } from '../src/domain/spec/schema.js';
import { startSimulator } from '../src/simulator/simulator.js';
import { freshRange } from '../test/support/addresses.js';
import { freshSecrets } from '../test/support/configs.js';
import type { Lab } from '../test/support/lab.js';
import { TIMES } from './floor.js';
import { BUILD, podRangeFor, type Stack } from './stack.js';
import { usageOf } from './usage.js';

export function assertOneCluster({ journal, clustersFormed }: Lab['sim'], nodes: readonly unknown[]): void {
  assert.deepEqual(
    [journal.acceptedApplies.length, journal.acceptedBootstraps.length, clustersFormed],
    [nodes.length, 1, 1],
  );
}

/** A user's folder with a cluster.yaml: three control planes, and workers for the rest. */
export class ClusterFolder {
  readonly path: string;
  readonly nodes: { name: string; role: 'controlplane' | 'worker'; address: string }[];
  readonly file;
  readonly #stack: Stack;
  readonly #env: Stack['service']['env'];

  constructor(stack: Stack, count: number, env: Stack['service']['env'] = {}) {
    this.#stack = stack;
    this.#env = { ...stack.service.env, ...env };
    this.path = join(stack.folder, 'cluster');
    const range = freshRange();
    this.nodes = range.take(count).map((address, index) => ({
      name: index < 3 ? `cp${index + 1}` : `w${index - 2}`,
      role: index < 3 ? 'controlplane' : 'worker',
      address,
    }));
    const podRange = podRangeFor(count);
    this.file = {
      cluster: 'bench',
      // The simulator answers at a spare address as a load balancer would.
      endpoint: `https://${range.at(count + 1)}:6443`,
      talosVersion: 'v1.12.6',
      kubernetesVersion: 'v1.34.3',
      installDisk: '/dev/sda',
      // A bundle is supplied, since generating one takes a second or two whatever the size.
      secrets: 'secrets.yaml',
      ...(podRange && { patches: { all: [podRange] } }),
      nodes: this.nodes,
    };
    this.write('secrets.yaml', freshSecrets());
    this.write('cluster.yaml', stringify(this.file));
  }

  write(name: string, text: string): void {
    const path = join(this.path, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, text);
  }

  lock(): SpecInput {
    return JSON.parse(readFileSync(join(this.path, 'cluster.lock.json'), 'utf8'));
  }

  /** Runs a command of the measured build. Its CPU time includes its talosctl processes, and not the worker's. */
  async firstboot(...args: string[]): Promise<{ seconds: number; cpuSeconds: number }> {
    const before = usageOf(process.pid);
    const { durationMs, exitCode, stdout, stderr } = await execa(process.execPath, [BUILD, ...args], {
      cwd: this.path,
      env: this.#env,
      stdin: 'ignore',
      reject: false,
    });
    // A plan or a diff that has something to show does not exit with 0.
    assert(
      exitCode === 0 || (args[0] === 'diff' && exitCode === 2) || /^To .*, run: firstboot up/m.test(stdout),
      stdout + stderr,
    );
    return { seconds: durationMs / 1000, cpuSeconds: usageOf(process.pid, before).childCpuSeconds };
  }

  /** In maintenance mode; or, with `running`, a healthy cluster that has the prepared configs. */
  async machines({ running = false, times = TIMES } = {}): Promise<Lab['sim']> {
    const machines = await Promise.all(
      this.nodes.map(async ({ name, address }) => ({ address, ...(running && { config: await this.#config(name) }) })),
    );
    const sim = await startSimulator({ times, running, machines });
    this.#stack.own({ close: () => sim.stop() });
    return sim;
  }

  async #config(name: string): Promise<string> {
    const read = await this.#stack.service.store.read({ mount: 'secret', key: `talos/bench/nodes/${name}` });
    assert(read.state === 'present');
    return String(read.fields['config']);
  }
}
