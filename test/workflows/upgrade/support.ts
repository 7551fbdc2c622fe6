import type { ClusterPlan } from '../../../src/domain/plan/plan.js';
import type { SpecInput } from '../../../src/domain/spec/schema.js';
import type { Lab, LabOptions } from '../../support/lab.js';

export const SCHEMATIC = 'c'.repeat(64);
export const plainInstaller = (tag: string): string => `ghcr.io/siderolabs/installer:${tag}`;
export const factoryInstaller = (tag: string, kind = 'metal-installer', schematic = SCHEMATIC): string =>
  `registry.test/${kind}/${schematic}:${tag}`;

export interface Versions {
  installer: string;
  kubernetes: string;
  /** More fields of `machine`. */
  machine?: Record<string, unknown>;
}

/** A config's patch that names these versions. */
export function naming(node: string, { installer, kubernetes, machine }: Versions): Record<string, unknown> {
  const image = (name: string) => ({ image: `registry.k8s.io/kube-${name}:${kubernetes}` });
  const cluster = {
    apiServer: image('apiserver'),
    controllerManager: image('controller-manager'),
    scheduler: image('scheduler'),
    proxy: image('proxy'),
  };
  return {
    machine: {
      install: { image: installer },
      kubelet: { image: `ghcr.io/siderolabs/kubelet:${kubernetes}` },
      ...machine,
    },
    ...(node.startsWith('cp') && { cluster }),
  };
}

/** A healthy cluster at these versions. Talos picks the hostnames, so preflight validates one config for each role. */
export function runningAt(versions: Versions, options: LabOptions = {}): LabOptions {
  const named = (prefix: string, length: number) => Array.from({ length }, (_, index) => `${prefix}${index + 1}`);
  const nodes = [...named('cp', options.controlPlanes ?? 1), ...named('w', options.workers ?? 0)].map((name) => [
    name,
    { config: { hostname: undefined, patch: naming(name, versions) }, machine: { image: versions.installer } },
  ]);
  return { running: true, nodes: Object.fromEntries(nodes), ...options };
}

export async function pinVersions(it: Lab, versions: Versions, names = it.spec.nodes.map(({ name }) => name)) {
  for (const name of names) await it.pin(name, it.config(name, { hostname: undefined, patch: naming(name, versions) }));
}

export function planOf(it: Lab, changes: Partial<SpecInput> = {}): Promise<ClusterPlan> {
  return it.service.run('planCluster', { ...it.spec, ...changes });
}

export function talosOf(it: Lab): string[] {
  return it.spec.nodes.map(({ name }) => it.machine(name).talos.running);
}

type EventType = Parameters<Lab['sim']['journal']['eventsOf']>[0];

/** What happened to the machines, as "<node> <event>" or "<node> <first word of the detail>". */
export function eventsIn(it: Lab, types: EventType[], detailed = false): string[] {
  const names = new Map(it.spec.nodes.map(({ name, address }) => [address, name]));
  return it.sim.journal.events
    .filter(({ type }) => types.includes(type))
    .map(({ machine, type, detail = '' }) => `${names.get(machine)} ${detailed ? detail.split(' ')[0] : type}`);
}

/** The calls that changed more than a node's store of images. */
export function changingCalls(it: Lab): string[] {
  return it.sim.journal.changing.map(({ method }) => method).filter((method) => !method.endsWith('Pull'));
}

export function kubernetesName(it: Lab, name: string): string {
  return it.machine(name).hostname;
}

export function imageOf(it: Lab, kind: string, name: string): string {
  return JSON.stringify(it.sim.kubernetes().objects.get(kind, 'kube-system', name)?.body);
}
