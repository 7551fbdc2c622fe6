// A file with a bad value has no typed content, but these rules can be judged without it, and so are reported with it.
import { addressWithin } from '../domain/address.js';
import { at, isMap, listAt, textAt } from '../domain/config/tree.js';
import { validationModeOf } from '../domain/platform.js';
import { LABEL_FIELDS } from '../domain/spec/labels.js';
import type { SpecIssue } from '../domain/spec/schema.js';

function needsDisk(data: unknown, node: unknown): boolean {
  const platform = textAt(node, 'platform') ?? textAt(data, 'platform');
  return validationModeOf(platform, (at(node, 'preinstalled') ?? at(data, 'preinstalled')) === true) === 'metal';
}

export const DISK_REQUIRED =
  'is required, or installDiskSelector: the disk is erased, so there is no default. A container, a cloud VM or a disk image needs none: set platform or preinstalled';

function givesMoreThanLabels(role: unknown): boolean {
  return isMap(role) && Object.keys(role).some((key) => !LABEL_FIELDS.some((field) => field === key));
}

/**
 * What rendering needs and the file lacks. `data` has not been through the schema. A disk that a group, a patch or a
 * default that is worked out `perNode` may name is looked for once the patches have been read.
 */
export function missingFields(data: unknown, perNode: boolean): SpecIssue[] {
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
      .filter(([, node]) => ![node, data].some((place) => has(place, 'installDisk', 'installDiskSelector', 'patches')))
      .filter(
        ([, node]) =>
          !perNode && !has(node, 'groups') && !givesMoreThanLabels(at(data, `roles.${textAt(node, 'role')}`)),
      )
      .map(([index]) => ({ path: ['nodes', index, 'installDisk'], message: DISK_REQUIRED })),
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
