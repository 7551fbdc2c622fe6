import { stringify } from 'yaml';
import { readDecrypted } from '../adapters/store/decrypted.js';
import { findPinned } from '../adapters/store/pinned.js';
import { documentsIn } from '../adapters/talos/yaml.js';
import { maskedDocuments } from '../domain/diff/values.js';
import { ProblemError } from '../domain/problems.js';
import type { Call } from './session/call.js';
import type { Outcome } from './session/outcome.js';
import { useStore } from './session/store.js';
import { nodeNamed, readSource, specOfSource } from './session/target.js';

export async function config(call: Call<{ secrets?: boolean }>): Promise<Outcome> {
  const source = await readSource(call.args[1]);
  const spec = await specOfSource(call, source);
  const {
    name,
    configKey: key,
    configVersion: version,
    configDigest: digest,
  } = nodeNamed(spec.nodes, call.args[0], source.path);
  const store = useStore(call);
  const pinned = await findPinned(store, spec, { key, version, digest });
  if (pinned === undefined) {
    const message = `${store.location} does not have the config that ${name} is pinned to, ${digest}.`;
    throw new ProblemError({
      type: 'SecretMissing',
      node: name,
      message,
      next: "Check that the settings name the cluster's store, then run: firstboot prepare",
    });
  }
  const masked = call.options.secrets !== true;
  let text = pinned;
  if (masked) {
    const { fields } = await readDecrypted(store, spec);
    if (fields === 'unknown')
      call.out.warn('Nothing records which of its values are secrets, so all are masked. Run: firstboot prepare');
    text = maskedDocuments(documentsIn(pinned), fields)
      .map((it) => stringify(it, { lineWidth: 0 }))
      .join('---\n');
  }
  return { json: { cluster: spec.cluster, node: name, digest, masked, config: text }, raw: text };
}
