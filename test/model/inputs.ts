import { parse, stringify } from 'yaml';
import type { PlannedCluster } from '../../src/activities/cluster.js';
import type { ActivityContext } from '../../src/activities/runtime/context.js';
import { digestOf } from '../../src/adapters/digest.js';
import { factsOf } from '../../src/domain/config/facts.js';
import { parseSpec } from '../../src/domain/spec/parse.js';
import type { Spec } from '../../src/domain/spec/schema.js';
import { fromBase64, issue, toBase64 } from '../../src/simulator/pki.js';
import { clusterConfigs } from '../support/configs.js';
import type { Machine } from './machines.js';
import { identityOf, openCluster } from './product.js';

const configs = clusterConfigs({ endpoint: '192.0.2.250' });
const config = configs.config({ role: 'controlplane', legacy: true });
const identity = identityOf(factsOf([parse(config)]))!;

export const TIMEOUTS = { call: '5s', reach: '10s', converge: '90s', etcd: '45s', bootstrapResend: '15s' };
export const LEDGER = { mount: 'secret', key: 'ledger' };
export const LEDGER_KEY = `ledger/${identity.idHash}`;
export const KUBECONFIG_KEY = 'lab/kubeconfig';
export const STORED = { 'lab/talosconfig': { talosconfig: configs.talosconfig }, 'lab/config': { config } };

const ca = parse(configs.secrets).certs.k8s;
const client = issue(
  { crt: fromBase64(ca.crt), key: fromBase64(ca.key) },
  { usage: 'client', organizations: ['system:masters'] },
);

export const KUBECONFIG = stringify({
  'current-context': 'lab',
  contexts: [{ name: 'lab', context: { cluster: 'lab', user: 'lab' } }],
  clusters: [{ name: 'lab', cluster: { server: configs.endpoint, 'certificate-authority-data': ca.crt } }],
  users: [
    { name: 'lab', user: { 'client-certificate-data': toBase64(client.crt), 'client-key-data': toBase64(client.key) } },
  ],
});

export interface ClusterInput {
  spec: Spec;
  identity: typeof identity;
}

export const clusterOf = (step: ActivityContext, input: ClusterInput) =>
  ({ ...openCluster(step, input.spec), ...input }) as PlannedCluster;

const inputs = new Map<string, ClusterInput>();

export function inputFor(machines: Machine[], target: Machine): ClusterInput {
  const key = [target, ...machines].map(({ name }) => name).join();
  if (!inputs.has(key)) {
    const pin = { role: 'controlplane', configKey: 'config', configDigest: digestOf(config) };
    const nodes = machines.map(({ name, address }) => ({ name, address, ...pin }));
    const spec = parseSpec({
      cluster: 'lab',
      store: { prefix: 'lab' },
      nodes,
      bootstrapNode: target.name,
      timeouts: TIMEOUTS,
    });
    inputs.set(key, { spec, identity });
  }
  return inputs.get(key)!;
}
