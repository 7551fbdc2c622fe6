import { type KnownExtensions, schematicsToCompare } from '../../domain/preflight/booted-image.js';
import type { Found } from '../../domain/preflight/node-plan.js';
import type { SpecNode } from '../../domain/spec/schema.js';
import type { Step } from '../runtime/step.js';
import type { CheckedConfigs } from './inputs.js';

type Lookup = (configs: CheckedConfigs, found: ReadonlyMap<SpecNode, Found>) => Promise<KnownExtensions>;

/** Asks the Image Factory, once each, about the schematics of machines whose installer has another than they booted. */
export function extensionLookup(step: Step): Lookup {
  const answers = new Map<string, Promise<string[] | undefined> | undefined>();
  return async (configs, found) => {
    const ids = configs.nodes.flatMap(({ node, facts }) => {
      const it = found.get(node);
      return it?.state === 'maintenance' ? schematicsToCompare(it.machine.image, facts?.installer) : [];
    });
    for (const id of ids) if (!answers.has(id)) answers.set(id, step.extensionsOf?.(id, step.signal));
    const all = await Promise.all([...answers].map(async ([id, answer]) => ({ id, names: await answer })));
    return new Map(all.flatMap(({ id, names }) => (names ? [[id, names]] : [])));
  };
}
