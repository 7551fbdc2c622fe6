import { validate as validateFile } from '../prepare/validate.js';
import type { Call } from './session/call.js';
import type { Outcome } from './session/outcome.js';
import { rendering } from './session/preparing.js';
import { readSource } from './session/target.js';
import { count, paint } from './terminal/text.js';

export async function validate(call: Call): Promise<Outcome> {
  const source = await readSource(call.args[0]);
  const result =
    source.kind === 'cluster'
      ? await rendering(call, source.file, validateFile)
      : { cluster: source.spec.cluster, nodes: [], warnings: [], unchecked: ['its configs, which are in the store'] };
  call.out.warn(...result.warnings);
  return {
    json: { valid: true, ...result },
    lines: [
      ...result.unchecked.map((what) => `Not checked: ${what}.`),
      [paint('green', `${source.path} is valid`), `: ${count(result.nodes.length, 'config')} checked.`],
    ],
  };
}
