import { request } from 'node:https';
import { text as readText } from 'node:stream/consumers';
import { afterEach, expect } from '@jest/globals';
import { parse } from 'yaml';
import { run, type SecretArgument } from '../../src/adapters/process/run.js';
import { pinnedProgram } from '../../src/adapters/programs/catalog.js';
import { ensureCached } from '../../src/adapters/programs/ensure.js';
import { list, text } from '../../src/simulator/data.js';
import { fromBase64 } from '../../src/simulator/pki.js';
import {
  startSimulator,
  type MachineOptions,
  type Simulator,
  type SimulatorOptions,
} from '../../src/simulator/simulator.js';
import { freshRange } from '../support/addresses.js';
import { clusterConfigs, type ClusterConfigs, type ClusterOptions, type NodeOptions } from '../support/configs.js';

/** For what talosctl 1.14 cannot do: ask for the reboot mode, and read Talos 1.12 in maintenance mode. */
const olderTalosctl = (): Promise<string> => ensureCached(pinnedProgram('talosctl'), process.env);

export interface Output {
  code: number | 'killed';
  stdout: string;
  stderr: string;
}

type Word = string | SecretArgument;

export async function talosctl(args: Word[], timeoutMs = 90_000, program = 'talosctl'): Promise<Output> {
  const result = await run(program, args, { timeoutMs, env: { HOME: '/nonexistent' } });
  if (result.ended === 'not-started') throw new Error('talosctl is not on PATH');
  return result.ended === 'exit' ? result : { code: 'killed', stdout: '', stderr: '' };
}

/** talosctl 1.14 has other flags and other words than earlier ones. */
export async function isTalosctl114(): Promise<boolean> {
  return /Tag:\s+v1\.14\./.test((await talosctl(['version', '--client'])).stdout);
}

export interface LabOptions extends Omit<SimulatorOptions, 'machines'> {
  controlPlanes?: number;
  workers?: number;
  /** Starts with every machine configured, which `running` implies. */
  configured?: boolean;
  cluster?: (at: (n: number) => string) => Partial<ClusterOptions>;
  node?: (n: number, at: (n: number) => string) => Partial<NodeOptions>;
  machine?: Partial<MachineOptions>;
}

export interface Lab {
  sim: Simulator;
  configs: ClusterConfigs;
  at: (n: number) => string;
  config: (n: number, more?: Partial<NodeOptions>) => string;
  /** Runs a command against machine n, with the admin's talosconfig or, given `-i`, without one. */
  on(n: number, command: string, ...more: Word[]): Promise<Output>;
  apply(n: number, flags: string, config?: string): Promise<Output>;
  /** The specs of `get`. */
  get(n: number, what: string): Promise<unknown[]>;
  health(timeout?: string): Promise<Output>;
  /** Gives `health` ever longer, until it has had the time to reach the check that cannot pass. */
  stuckHealth(): Promise<Output>;
  kubernetes(): Promise<
    (path: string, method?: string, body?: unknown, type?: string) => Promise<{ status: number; body: unknown }>
  >;
}

const started: Simulator[] = [];
afterEach(async () => {
  for (const sim of started.splice(0)) await sim.stop();
});

/** Machines are numbered from 1, control planes first. */
export async function startLab(options: LabOptions = {}): Promise<Lab> {
  const { controlPlanes = 1, workers = 0 } = options;
  const range = freshRange();
  const at = (n: number): string => range.at(n);
  const addresses = range.take(controlPlanes + workers);
  const configs = clusterConfigs({ endpoint: at(100), ...options.cluster?.(at) });
  const config: Lab['config'] = (n, more) =>
    configs.config({
      ...(n <= controlPlanes ? { role: 'controlplane', hostname: `cp${n}` } : { role: 'worker', hostname: `w${n}` }),
      ...options.node?.(n, at),
      ...more,
    });
  const machines = addresses.map((address, index) => ({
    address,
    ...options.machine,
    ...(options.configured || options.running ? { config: config(index + 1) } : {}),
  }));
  const sim = await startSimulator({ ...options, machines });
  started.push(sim);
  const on: Lab['on'] = async (n, command, ...more) => {
    const words = command.split(' ');
    const nodes = words.includes('-n') ? [] : ['-n', at(n)];
    const args = [...words, ...nodes, '-e', at(n), '--talosconfig', { secret: configs.talosconfig }, ...more];
    const output = await talosctl(args);
    const unable = /error getting server version: .*maintenance mode|invalid argument "reboot"/.test(output.stderr);
    return unable ? talosctl(args, undefined, await olderTalosctl()) : output;
  };
  const health: Lab['health'] = (timeout = '60s') =>
    on(
      1,
      `health --wait-timeout ${timeout} --control-plane-nodes ${addresses.slice(0, controlPlanes).join()}`,
      ...(workers > 0 ? ['--worker-nodes', addresses.slice(controlPlanes).join()] : []),
    );
  return {
    sim,
    configs,
    at,
    config,
    on,
    apply: (n, flags, content = config(n)) => on(n, `apply-config ${flags}`.trim(), '-f', { secret: content }),
    async get(n, what) {
      const { code, stdout, stderr } = await on(n, `get ${what} -o json`);
      if (code !== 0) throw new Error(stderr);
      return (JSON.parse(`[${stdout.replace(/^\}\n\{/gm, '},{')}]`) as { spec: unknown }[]).map(({ spec }) => spec);
    },
    health,
    async stuckHealth() {
      for (let seconds = 1; ; seconds *= 4) {
        const output = await health(`${seconds}s`);
        if (seconds > 60 || /^waiting for [^:]+: (?!(\.\.\.|OK|SKIP)$)/m.test(output.stderr)) return output;
      }
    },
    async kubernetes() {
      const kubeconfig: unknown = parse((await on(1, 'kubeconfig - --merge=false')).stdout);
      const [cluster, user] = [list(kubeconfig, 'clusters')[0], list(kubeconfig, 'users')[0]];
      const tls = {
        ca: fromBase64(text(cluster, 'cluster.certificate-authority-data')),
        cert: fromBase64(text(user, 'user.client-certificate-data')),
        key: fromBase64(text(user, 'user.client-key-data')),
      };
      return (path, method = 'GET', body, type = 'application/json') =>
        new Promise((resolve, reject) => {
          const headers = { 'content-type': type };
          request(text(cluster, 'cluster.server') + path, { ...tls, method, headers, agent: false }, (response) => {
            const json = response.headers['content-type'] === 'application/json';
            readText(response).then(
              (content) => resolve({ status: response.statusCode ?? 0, body: json ? JSON.parse(content) : content }),
              reject,
            );
          })
            .on('error', reject)
            .end(body === undefined ? undefined : JSON.stringify(body));
        });
    },
  };
}

export const failsWith = (message: string): Record<string, unknown> => ({
  code: 1,
  stderr: expect.stringContaining(message),
});
