import type { Reading } from '../../adapters/talos/port.js';
import { type RUNNING_IMAGE, runningImageOf } from '../../adapters/talos/running.js';
import { parseSecretYaml } from '../../adapters/yaml.js';
import { textAt } from '../../domain/config/tree.js';
import { type BootedImage, otherAdditionsOf } from '../../domain/preflight/booted-image.js';
import { PLAIN_SCHEMATIC } from '../../domain/upgrade/installer.js';

/** The Image Factory puts the schematic's whole text into the extension that has its id. */
export function bootedImageOf(resources: Reading<(typeof RUNNING_IMAGE)[number]>['resources']): BootedImage {
  const running = runningImageOf(resources);
  const extensions = running?.extensions.map(({ name }) => name) ?? [];
  const schematic = /^[0-9a-f]{64}$/.exec(running?.schematic ?? '')?.[0];
  if (!schematic || schematic === PLAIN_SCHEMATIC) {
    const unread = !running && resources.extensions.length > 0;
    return { schematic: undefined, extensions, otherAdditions: unread ? ['extensions that it does not name'] : [] };
  }
  const layer = resources.extensions.find(({ spec }) => textAt(spec, 'metadata.name') === 'schematic');
  const text = parseSecretYaml(textAt(layer?.spec, 'metadata.extraInfo') ?? '');
  return { schematic, extensions, otherAdditions: otherAdditionsOf(text.parsed ? text.documents[0] : undefined) };
}
