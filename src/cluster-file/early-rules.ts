// A file with a bad value has no typed content, but these rules can be judged without it, and so are reported with it.
import { addressWithin } from '../domain/address.js';
import { at, isMap, listAt, textAt } from '../domain/config/tree.js';
import { validationModeOf } from '../domain/platform.js';
import type { SpecIssue } from '../domain/spec/schema.js';

function needsDisk(data: unknown, node: unknown): boolean {
  const platform = textAt(node, 'platform') ?? textAt(data, 'platform');
  return validationModeOf(platform, (at(node, 'preinstalled') ?? at(data, 'preinstalled')) === true) === 'metal';
}

/** What rendering needs and the file lacks. `data` has not been through the schema. */
export function missingFields(data: unknown): SpecIssue[] {
  const has = (place: unknown, ...fields: string[]): boolean => fields.some((field) => at(place, field) !== undefined);
  const rendered = [...listAt(data, 'nodes').entries()].filter(
    ([, node]) => isMap(node) && !has(node, 'config', 'configDigest'),
  );
  if (rendered.length === 0) return [];
  return [
    ...['endpoint', 'talosVersion', 'kubernetesVersion']
      .filter((field) => !has(data, field))
      .map((field) => ({ path: [field], message: 'is required' })),
    ...rendered
      .filter(([, node]) => needsDisk(data, node))
      .filter(([, node]) => ![node, data].some((place) => has(place, 'installDisk', 'installDiskSelector')))
      .map(([index]) => ({
        path: ['nodes', index, 'installDisk'],
        message:
          'is required, or installDiskSelector: the disk is erased, so there is no default. A container, a cloud VM or a disk image needs none: set platform or preinstalled',
      })),
  ];
}

/** For a file that the spec's own rules cannot judge yet. */
export function repeatedValues(data: unknown): SpecIssue[] {
  return (['name', 'address'] as const).flatMap((field) => {
    const owners = new Map<string, number>();
    return listAt(data, 'nodes').flatMap((node, index) => {
      const value = field === 'name' ? textAt(node, field) : addressWithin(textAt(node, field) ?? '');
      if (value === undefined) return [];
      const owner = owners.get(value) ?? index;
      owners.set(value, owner);
      return owner === index ? [] : [{ path: ['nodes', index, field], message: `is also that of nodes[${owner}]` }];
    });
  });
}
