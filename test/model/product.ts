// The product's own activities. Parsing keys and YAML would take most of the time, so the pure functions that do it
// remember their answers; and the decision is watched, to count its rows.
import { jest } from '@jest/globals';
import * as certificates from '../../src/adapters/credentials/certificates.js';
import * as kubeconfig from '../../src/adapters/credentials/kubeconfig.js';
import * as talosconfig from '../../src/adapters/credentials/talosconfig.js';
import * as digest from '../../src/adapters/digest.js';
import * as yaml from '../../src/adapters/yaml.js';
import * as decision from '../../src/domain/bootstrap/decision.js';
import * as duration from '../../src/domain/duration.js';

function remembering<In, Out>(work: (input: In) => Out): (input: In) => Out {
  const answers = new Map<In, Out>();
  return (input) => answers.get(input) ?? answers.set(input, work(input)).get(input)!;
}

export const rowsReached = new Set<number>();

const watched: typeof decision.decideBootstrap = (situation) => {
  const decided = decision.decideBootstrap(situation);
  rowsReached.add(decided.row);
  return decided;
};

for (const [path, module] of Object.entries({
  'adapters/credentials/certificates': { ...certificates, caFingerprint: remembering(certificates.caFingerprint) },
  'adapters/credentials/kubeconfig': { ...kubeconfig, parseKubeconfig: remembering(kubeconfig.parseKubeconfig) },
  'adapters/credentials/talosconfig': { ...talosconfig, parseTalosconfig: remembering(talosconfig.parseTalosconfig) },
  'adapters/digest': { ...digest, digestOf: remembering(digest.digestOf) },
  'adapters/yaml': { ...yaml, parseSecretYaml: remembering(yaml.parseSecretYaml) },
  'domain/bootstrap/decision': { ...decision, decideBootstrap: watched },
  'domain/duration': { ...duration, toMs: remembering(duration.toMs) },
})) {
  jest.unstable_mockModule(`../../src/${path}.js`, () => module);
}

export const { bootstrapOnce, retire } = await import('../../src/activities/bootstrap.js');
export const { permissionMs } = await import('../../src/activities/ledger.js');
export const { openCluster } = await import('../../src/activities/cluster.js');
export const { endRestore, recoverOnce } = await import('../../src/activities/restore/recover.js');
export const { emptyControlPlanes, readSituation } = await import('../../src/activities/restore/wipe.js');
export const { restoreOrder } = await import('../../src/domain/plan/restore.js');
export const { identityOf } = await import('../../src/activities/pins.js');
