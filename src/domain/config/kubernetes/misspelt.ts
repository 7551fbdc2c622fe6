// Names that are a slip away from one that Kubernetes knows.
import { closest, distance } from 'fastest-levenshtein';
import type { Component } from '../config-settings.js';
import { KNOWN_FLAGS, KNOWN_GATES } from './known.js';
import { words } from './refused.js';
import { LOCKED_GATES, REMOVED_FLAGS, REMOVED_GATES } from './removed.js';

const namesIn = (...texts: string[]): Set<string> =>
  new Set(texts.flatMap(words).map((it) => it.replace('=false', '')));
const GATES = namesIn(KNOWN_GATES, ...Object.values(LOCKED_GATES), ...Object.values(REMOVED_GATES));
const FLAGS = new Map(
  Object.entries(KNOWN_FLAGS).map(([component, known]) => [
    component,
    namesIn(known, ...Object.values(REMOVED_FLAGS[component as Component] ?? {})),
  ]),
);

const bare = (name: string): string => name.toLowerCase().replace(/[-_]/g, '');

/** The known name that this one was meant to be. Undefined for a known name, and for one that is like none. */
export function meantBy(name: string, known: ReadonlySet<string>): string | undefined {
  if (known.size === 0 || known.has(name) || name.length > 100) return undefined;
  const byBare = new Map([...known].map((it) => [bare(it), it]));
  const nearest = closest(bare(name), [...byBare.keys()]);
  return distance(bare(name), nearest) <= Math.min(2, Math.floor(name.length / 8)) ? byBare.get(nearest) : undefined;
}

export function meantFlag(component: Component, name: string): string | undefined {
  // Kubernetes reads an underscore as a dash.
  return meantBy(name.replaceAll('_', '-'), FLAGS.get(component) ?? new Set());
}

export function meantGate(name: string): string | undefined {
  return meantBy(name, GATES);
}

export function isKnownGate(name: string): boolean {
  return GATES.has(name);
}
