import { isDeepStrictEqual } from 'node:util';
import { stringify } from 'yaml';
import { remembering, text, type Fields } from '../data.js';
import type { Machine } from '../machine.js';
import { POLL_MS, statusMessage } from './events.js';
import { encode, timestamp } from './messages.js';
import { READER, type Context, type Method } from './method.js';
import { RESOURCE_TYPES, type ResourceType } from './resources.js';
import { Status } from './status.js';

const DEFINITIONS = 'ResourceDefinitions.meta.cosi.dev';
const MACHINE_CONFIGS = 'MachineConfigs.config.talos.dev';
const EVENT = { created: 0, updated: 1, destroyed: 2 };

function resource(machine: Machine, namespace: string, type: string, id: string, spec: Fields): Fields {
  const created = timestamp(machine.bootedAt + (machine.faults.clockOffsetMs ?? 0));
  const annotations = type === MACHINE_CONFIGS ? { 'talos.dev/yaml-spec': '1' } : {};
  const metadata = { namespace, type, id, version: '1', phase: 'running', created, updated: created, annotations };
  return { resource: { metadata, spec } };
}

/** COSI derives the aliases of a type from its name. */
function definition({ type, namespace, aliases = [], columns = [], sensitive }: ResourceType): Fields {
  const [plural = '', ...suffix] = type.split('.');
  const displayType = plural.replace(/(?<=Status)es$|s$/, '');
  const initials = displayType.replace(/[^A-Z]/g, '').toLowerCase();
  const short = [...aliases, displayType.toLowerCase(), ...(initials.length > 1 ? [initials] : [])];
  if (initials.length > 1 && !initials.endsWith('s')) short.push(`${initials}s`);
  const dotted = suffix.map((_, count) => [plural.toLowerCase(), ...suffix.slice(0, count)].join('.'));
  const proto = encode('Definition', {
    type,
    displayType,
    namespace,
    aliases: short,
    allAliases: [...short, ...dotted],
    sensitivity: sensitive ? 1 : 0,
    columns: columns.map((path) => ({ name: path.split('.').at(-1), jsonPath: `{.${path}}` })),
  });
  return { proto, yaml: stringify({ type, displayType, defaultNamespace: namespace, aliases: short }) };
}

const definitions = new Map(RESOURCE_TYPES.map((type) => [type, definition(type)]));

/** Go's writer quotes only text that Go would read as a number, and 1234e567 overflows its floats. */
const goYaml = remembering((json) => {
  const spec: unknown = JSON.parse(json);
  const yaml = stringify(spec, { lineWidth: 0, indent: 4, aliasDuplicateObjects: false });
  if (typeof spec === 'string') return yaml;
  return yaml.replace(/: "(\d+e\d+)"$/gim, (quoted, text: string) =>
    Number(text) === Infinity ? `: ${text}` : quoted,
  );
}, 20_000);

/** talosctl prints a resource's YAML, and other Go clients read its protobuf. These are the types that have one here. */
const PROTOBUF: Record<string, (spec: Fields) => Uint8Array> = {
  [MACHINE_CONFIGS]: (yaml) => encode('ConfigSpec', { yaml }),
  'Services.v1alpha1.talos.dev': (spec) => encode('ServiceSpec', spec),
  'OSRootSecrets.secrets.talos.dev': (spec) => encode('OSRootSpec', spec),
  'KubernetesRootSecrets.secrets.talos.dev': (spec) => encode('KubernetesRootSpec', spec),
  'MachineStatuses.runtime.talos.dev': (spec) => encode('MachineStatusEvent', statusMessage(spec)),
  'Nodenames.kubernetes.talos.dev': (spec) => encode('NodenameSpec', spec),
  'Versions.runtime.talos.dev': (spec) => encode('VersionSpec', spec),
};

/** Replies by id. They are built on demand, since a Get wants only one. */
function find({ machine, request, roles }: Context): Map<string, () => Fields> {
  const [namespace, type] = [text(request, 'namespace'), text(request, 'type')];
  const known = RESOURCE_TYPES.filter(({ since = '1.12' }) => since <= machine.version);
  const entry = (id: string, spec: () => Fields): [string, () => Fields] => [
    id,
    () => resource(machine, namespace, type, id, spec()),
  ];
  if (type === DEFINITIONS)
    return new Map(known.map((one) => entry(one.type.toLowerCase(), () => definitions.get(one) ?? {})));
  const found = known.find((one) => one.type === type);
  if (!found) throw new Status('PermissionDenied', `resource type "${type}" is not supported`);
  if (found.sensitive && !roles.includes('os:admin')) throw new Status('PermissionDenied', 'not authorized');
  if (!known.some((one) => one.namespace === namespace)) {
    throw new Status('PermissionDenied', `namespace "${namespace}" is not supported`);
  }
  return new Map(
    Object.entries(namespace === found.namespace ? found.read(machine) : {})
      .filter(([, spec]) => spec !== undefined)
      .sort(([a], [b]) => (a < b ? -1 : 1))
      .map(([id, spec]) =>
        entry(id, () => ({ yaml: goYaml(JSON.stringify(spec)), proto: PROTOBUF[type]?.(spec as Fields) })),
      ),
  );
}

const common = {
  shape: 'resource',
  request: 'ResourceRequest',
  reply: 'ResourceReply',
  roles: READER,
  inMaintenance: () => true,
  describe: (request: Fields) => ({ subject: text(request, 'type') }),
} as const;

export const getResource: Method = {
  ...common,
  name: 'cosi.Get',
  handle(context) {
    const [namespace, type, id = ''] = ['namespace', 'type', 'id'].map((key) => text(context.request, key));
    const build = find(context).get(id);
    if (!build) throw new Status('NotFound', `resource ${type}(${namespace}/${id}@undefined) doesn't exist`);
    context.send(build());
  },
};

export const listResources: Method = {
  ...common,
  name: 'cosi.List',
  handle(context) {
    for (const build of find(context).values()) context.send(build());
  },
};

/** Of one resource. The first reply is empty, and says that the watch has begun. */
export const watchResource: Method = {
  ...common,
  name: 'cosi.Watch',
  shape: 'stream',
  reply: 'WatchReply',
  async handle(context) {
    const { machine, request, send, sleep } = context;
    const [namespace = '', type = '', id] = ['namespace', 'type', 'id'].map((key) => text(request, key));
    if (!id) throw new Status('Unimplemented', 'a watch of every resource of a type is not simulated');
    const read = (): Fields | undefined => find(context).get(id)?.();
    const tell = (event: Fields): void => send({ events: [event] });
    let last = read();
    send({});
    tell(
      last
        ? { ...last, type: EVENT.created }
        : { ...resource(machine, namespace, type, id, {}), type: EVENT.destroyed },
    );
    for (;;) {
      await sleep(POLL_MS);
      const now = read();
      if (!now && last) tell({ ...last, type: EVENT.destroyed });
      else if (now && !last) tell({ ...now, type: EVENT.created });
      else if (!isDeepStrictEqual(now, last)) tell({ ...now, type: EVENT.updated, old: last?.['resource'] });
      last = now;
    }
  },
};
