import { digestOf } from '../../../src/adapters/digest.js';
import { toMs } from '../../../src/domain/duration.js';
import { parseSpec } from '../../../src/domain/spec/parse.js';
import { KUBECONFIG, KUBECONFIG_KEY, STORED } from '../inputs.js';
import { permissionMs } from './product.js';

/** Each run rolls one of these, so that two runs may or may not agree on the pin. */
export const CONFIGS = Array.from({ length: 16 }, (_, version) => {
  const text = `version: v1alpha1\nmachine:\n  type: controlplane\n  nodeLabels:\n    version: v${version}\n`;
  return { text, configKey: `config-${version}`, configDigest: digestOf(text) };
});

/** What no run writes. */
export const SECRETS = new Map<string, Record<string, unknown>>([
  ['lab/talosconfig', STORED['lab/talosconfig']],
  [KUBECONFIG_KEY, { kubeconfig: KUBECONFIG }],
  ...CONFIGS.map(({ configKey, text }) => [`lab/${configKey}`, { config: text }] as const),
]);

const { configKey, configDigest } = CONFIGS[0]!;

/** `timeouts.call` is the default, since the lock's lapse and a look's greatest age follow from it. */
export const SPEC = parseSpec({
  cluster: 'lab',
  store: { prefix: 'lab' },
  timeouts: { reach: '90s', converge: '4m' },
  nodes: [1, 2, 3, 4, 5].map((n) => ({
    name: `cp${n}`,
    address: `192.0.2.${n}`,
    role: 'controlplane',
    configKey,
    configDigest,
  })),
});

export const CALL_MS = toMs(SPEC.timeouts.call);
export const PERMISSION_MS = permissionMs(SPEC.timeouts.call);
