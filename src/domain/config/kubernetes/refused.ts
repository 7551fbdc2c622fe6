// The flags, feature gates and admission plugins of a config on which a version of Kubernetes exits.
import type { Component, ConfigSettings } from '../config-settings.js';
import type { Entry } from '../setting.js';
import { parseVersion } from '../versions.js';
import { type ByMinor, LOCKED_GATES, REMOVED_FLAGS, REMOVED_GATES, REMOVED_PLUGINS } from './removed.js';

export interface Refused {
  component: Component;
  kind: 'argument' | 'feature gate' | 'admission plugin';
  /** One of the tables' names, so that it is safe to show. */
  name: string;
  field: string;
  /** The key of `field` under which the config has it. */
  key: string;
  /** Completes "gives <component> the <kind> <name>, which ...". */
  why: string;
}

export interface Gate {
  component: Component;
  name: string;
  /** Undefined for anything but true or false. */
  on: boolean | undefined;
  field: string;
  key: string;
}

export const words = (text: string): string[] => text.split(/\s+/);

function sinceOf(table: ByMinor = {}): Map<string, number> {
  return new Map(Object.entries(table).flatMap(([minor, names]) => words(names).map((name) => [name, Number(minor)])));
}

const FLAGS = new Map(Object.entries(REMOVED_FLAGS).map(([component, table]) => [component, sinceOf(table)]));
const [GATES, LOCKS, PLUGINS] = [sinceOf(REMOVED_GATES), sinceOf(LOCKED_GATES), sinceOf(REMOVED_PLUGINS)];

/** The items of an argument that takes a list with commas. */
export function itemsOf({ values }: Entry): string[] {
  return values.flatMap((it) => it.split(',').map((item) => item.trim())).filter((it) => it !== '');
}

function argumentsOf(settings: ConfigSettings): (Entry & { component: Component })[] {
  return settings.arguments.flatMap(({ component, entries }) =>
    component === 'etcd' ? [] : entries.map((entry) => ({ ...entry, component })),
  );
}

function truthOf(text = ''): boolean | undefined {
  return /^(1|t|T|true|TRUE|True)$/.test(text) || (/^(0|f|F|false|FALSE|False)$/.test(text) ? false : undefined);
}

/** From arguments and from config files alike. */
export function gatesOf(settings: ConfigSettings): Gate[] {
  const inArguments = argumentsOf(settings)
    .filter(({ value }) => value === 'feature-gates')
    .flatMap((entry) =>
      itemsOf(entry).map((item): Gate => {
        const [, name = item, value] = /^(?:kube:)?([^=]*)=(.*)$/s.exec(item) ?? [];
        const { component, field, value: key } = entry;
        return { component, name: name.trim(), on: truthOf(value?.trim()), field, key };
      }),
    );
  const inFiles = settings.featureGates.flatMap(({ component, entries }) =>
    entries.map(({ field, value, values }) => ({ component, name: value, on: truthOf(values[0]), field, key: value })),
  );
  return [...inArguments, ...inFiles];
}

/**
 * What this version of Kubernetes refuses in the config, for each component. Of these a worker runs only the kubelet.
 * A version that is newer than the tables is judged as their last.
 */
export function refusedByKubernetes(settings: ConfigSettings, version: string): Refused[] {
  const minor = parseVersion(version)?.[1] ?? 0;
  const from = (since: number | undefined, what: string): string | undefined =>
    since !== undefined && since <= minor ? `${what} Kubernetes 1.${since} and later` : undefined;
  const gone = (since: number | undefined): string | undefined => from(since, 'is not in');
  const flags = argumentsOf(settings).flatMap((entry) => {
    const { component, field, value: key } = entry;
    const plugins = /^(en|dis)able-admission-plugins$/.test(key) ? itemsOf(entry) : [];
    return [
      { kind: 'argument' as const, name: key, why: gone(FLAGS.get(component)?.get(key)) },
      ...plugins.map((name) => ({ kind: 'admission plugin' as const, name, why: gone(PLUGINS.get(name)) })),
    ].map((it) => ({ ...it, component, field, key }));
  });
  const gates = gatesOf(settings).map(({ on, ...gate }) => {
    const lock = on === undefined ? undefined : LOCKS.get(on ? `${gate.name}=false` : gate.name);
    const why = gone(GATES.get(gate.name)) ?? from(lock, `can only be ${!on} in`);
    return { ...gate, kind: 'feature gate' as const, why };
  });
  return [...flags, ...gates].flatMap(({ why, ...it }) => (why ? [{ ...it, why }] : []));
}
