// Files and mounts. Talos takes any entry, and a boot that cannot write a file or mount a disk stops before
// the kubelet and etcd start.
import { type Fault, rule, shown, when } from './rule.js';

/** The two places outside /var that Talos treats apart. */
const WRITABLE = /^\/etc\/(kubernetes\/manifests\/[^/]+|cri\/conf\.d\/20-customization\.part)$/;
const IN_VAR = /^\/*var(\/|$)/;

const title = (path: string): string => shown(path, /^\/[\w.@-]+(\/[\w.@-]+)+$/, 'a file');
const placeOf = (path: string): Pick<Fault, 'field' | 'value'> => ({ field: 'machine.files.path', value: path });

const outsideVar = rule('file-outside-var', 'refuse', ({ settings }) =>
  settings.files.flatMap(({ path, op }) =>
    when(op === 'create' && !IN_VAR.test(path) && !WRITABLE.test(path), {
      what: `creates ${title(path)} outside /var, which fails every boot`,
      remedy: 'Put the file under /var, or use op: overwrite for one that Talos ships',
      ...placeOf(path),
    }),
  ),
);

const badOperation = rule('file-operation', 'refuse', ({ settings, machine }) => {
  const created = new Set<string>();
  return settings.files.flatMap(({ path, op }) => {
    if (op === 'create') created.add(path);
    if (op !== 'overwrite' && op !== 'append') {
      return when(op !== 'create', {
        what: `has no op for ${title(path)} that Talos knows, which fails every boot`,
        remedy: 'Write op: create, overwrite or append',
        ...placeOf(path),
      });
    }
    return when(IN_VAR.test(path) && !created.has(path), {
      what: `has op: ${op} for ${title(path)}, which a new node does not have, so its boot fails`,
      remedy: 'Write op: create, which also replaces a file that is there',
      ...placeOf(path),
      unsure: !machine?.isNew,
    });
  });
});

const mountOutsideVar = rule('mount-outside-var', 'confirm', ({ settings }) =>
  settings.diskMounts.flatMap((mount) =>
    when(!IN_VAR.test(mount.value), {
      what: `mounts a disk at ${shown(mount.value, /^(\/[\w.@-]+)+$/, 'a path')}, outside /var, where Talos cannot make a folder`,
      remedy: 'Mount it under /var/mnt',
      ...mount,
    }),
  ),
);

export const FILE_RULES = [outsideVar, badOperation, mountOutsideVar];
