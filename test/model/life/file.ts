// A cluster.yaml, as far as the model varies it, and what `prepare` makes of it.
import { factsOf } from '../../../src/domain/config/facts.js';
import type { Role } from '../../../src/domain/spec/fields.js';
import type { SpecInput } from '../../../src/domain/spec/schema.js';
import { digestOf, documentsIn, namedBy } from './product.js';

export interface FileNode {
  name: string;
  role: Role;
  address: string;
  serial?: string;
}

export interface File {
  nodes: FileNode[];
  endpoint: string;
  /** Kubernetes's minor version. */
  minor: number;
  /** A setting that Talos takes live, and one that needs a reboot. */
  live: number;
  reboot: number;
  backup: boolean;
  allowDowntime: boolean;
}

export const VIP = '192.0.2.250';
export const TALOS = 'v1.13.9';

export interface Config {
  text: string;
  digest: string;
  facts: ReturnType<typeof factsOf>;
  named: ReturnType<typeof namedBy>;
}

/** By text and by digest. */
export const CONFIGS = new Map<string, Config>();

export function configOf(text: string, role: Role): Config {
  if (!CONFIGS.has(text)) {
    const config = { text, digest: digestOf(text), facts: factsOf(documentsIn(text)), named: namedBy(text, role) };
    CONFIGS.set(text, config).set(config.digest, config);
  }
  return CONFIGS.get(text)!;
}

function render({ endpoint, minor, live, reboot }: File, { name, role, address }: FileNode): Config {
  const image = (component: string) => ({ image: `k/${component}:v1.${minor}.0` });
  const machine = {
    type: role,
    kubelet: image('kubelet'),
    install: { disk: '/dev/sda', image: `ghcr.io/siderolabs/installer:${TALOS}` },
    sysctls: { live: `${live}` },
    env: { REBOOT: `${reboot}` },
    network: { hostname: name, interfaces: [{ interface: 'eth0', addresses: [`${address}/24`] }] },
  };
  const cluster = {
    id: 'id',
    controlPlane: { endpoint: `https://${endpoint}:6443` },
    discovery: { enabled: true },
    ...(role === 'controlplane' && {
      apiServer: image('kube-apiserver'),
      controllerManager: image('kube-controller-manager'),
      scheduler: image('kube-scheduler'),
      proxy: image('kube-proxy'),
    }),
  };
  return configOf(JSON.stringify({ version: 'v1alpha1', machine, cluster }), role);
}

export function specOf(file: File): SpecInput {
  return {
    cluster: 'lab',
    roll: { allowDowntime: file.allowDowntime },
    ...(file.backup && { backup: {} }),
    nodes: file.nodes.map(({ serial, ...node }) => ({
      ...node,
      ...(serial && { identity: { serial } }),
      configDigest: render(file, node).digest,
    })),
  };
}

export const minorIn = (image: string | undefined): number => Number(/:v1\.(\d+)/.exec(image ?? '')?.[1]);
