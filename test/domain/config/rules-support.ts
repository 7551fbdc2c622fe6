import { factsOf } from '../../../src/domain/config/facts.js';
import { manifestFactsOf } from '../../../src/domain/config/manifest.js';
import { settingsOf } from '../../../src/domain/config/config-settings.js';
import { findFaults, judge, type Judging, type Report } from '../../../src/domain/config/rules/index.js';
import type { Rendered, RuleCluster, RuleNode } from '../../../src/domain/config/rules/rule.js';
import { isMap } from '../../../src/domain/config/tree.js';
import type { Link } from '../../../src/domain/preflight/machine.js';

export interface NodeCase extends Partial<Omit<RuleNode, 'facts' | 'settings'>> {
  /** Those without a kind are merged into the v1alpha1 document. */
  config?: object[];
  /** What cluster.yaml declares, where firstboot has rendered the config. */
  file?: Partial<Rendered>;
}

export interface Case extends NodeCase {
  /** Beside cp1, which the case itself describes. A name that starts with w is a worker's. */
  others?: Record<string, NodeCase>;
  manifest?: string;
  cluster?: Partial<RuleCluster>;
}

export type Row = [title: string, it: Case | object[], verdict: string];

export const ENDPOINT = 'https://192.0.2.11:6443';

function merge(base: unknown, patch: unknown): unknown {
  if (!isMap(base) || !isMap(patch)) return patch;
  return { ...base, ...Object.fromEntries(Object.entries(patch).map(([key, it]) => [key, merge(base[key], it)])) };
}

function nodeOf(name: string, { config = [], file, ...fields }: NodeCase): RuleNode {
  const role = name.startsWith('w') ? 'worker' : 'controlplane';
  const generated = {
    machine: {
      type: role,
      network: { hostname: name },
      kubelet: { image: 'ghcr.io/siderolabs/kubelet:v1.34.3' },
      install: { disk: '/dev/sda', image: 'ghcr.io/siderolabs/installer:v1.12.6' },
      features: { kubePrism: { enabled: true, port: 7445 } },
    },
    cluster: {
      id: 'id',
      clusterName: 'lab',
      controlPlane: { endpoint: ENDPOINT },
      apiServer: { image: 'registry.k8s.io/kube-apiserver:v1.34.3' },
    },
  };
  const documents = [
    config.filter((it) => !('kind' in it)).reduce<unknown>(merge, generated),
    ...config.filter((it) => 'kind' in it),
  ];
  const rendered: Rendered = {
    cluster: 'lab',
    endpoint: ENDPOINT,
    servesEndpoint: true,
    talosVersion: 'v1.12.6',
    kubernetesVersion: 'v1.34.3',
    install: { by: 'path', path: '/dev/sda' },
    installer: undefined,
    nameservers: [],
    vip: undefined,
    isStatic: false,
    isGatewayOffLink: false,
    namesLink: false,
    patches: [{ documents: config }],
    ...file,
  };
  return {
    name,
    role,
    address: `192.0.2.${role === 'worker' ? 2 : 1}${/\d/.exec(name)?.[0]}`,
    facts: factsOf(documents),
    settings: settingsOf(documents),
    declared: file && { isOfBundle: true, hasSharedPatches: false, rendered },
    ...fields,
  };
}

export function reportsOf(
  { others = {}, manifest, cluster, ...first }: Case,
  judging: Partial<Judging> = {},
): { refusals: Report[]; warnings: Report[] } {
  const nodes = Object.entries({ cp1: first, ...others }).map(([name, it]) => nodeOf(name, it));
  const findings = findFaults({
    nodes,
    controlPlaneCount: 1,
    reference: nodes[0],
    mesh: undefined,
    cniManifest: manifest === undefined ? undefined : manifestFactsOf(manifest),
    ...cluster,
  });
  return judge(findings, { acknowledged: [], isUnchanged: () => false, ...judging });
}

/** The rules that the case breaks, with `!` before each that refuses it. */
export function verdictOf(it: Case, judging?: Partial<Judging>): string {
  const { refusals, warnings } = reportsOf(it, judging);
  return [...new Set([...refusals.map(({ rule }) => `!${rule}`), ...warnings.map(({ rule }) => rule)])].join(' ');
}

/** A v1alpha1 patch that sets one field. */
export function set(path: string, value: unknown): object {
  return path.split('.').reduceRight((inner, key) => ({ [key]: inner }), value) as object;
}

export function link(name: string, fields: Partial<Link> = {}): Link {
  const mac = `52:54:00:00:00:0${name.at(-1)}`;
  const card = { mac, permanentMac: mac, driver: 'virtio_net', busPath: '0000:00:12.0' };
  return { name, altNames: [], physical: true, kind: undefined, carrier: true, addresses: [], ...card, ...fields };
}

/** A machine in maintenance mode whose eth0 has cp1's address. */
export function machine(...more: Link[]): NonNullable<RuleNode['machine']> {
  const eth0 = link('eth0', { altNames: ['enp0s18'], addresses: ['192.0.2.11/24'] });
  return { links: [eth0, ...more], resolvers: ['192.0.2.53'], isNew: true };
}
