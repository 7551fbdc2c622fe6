// The user's own gates, which are CEL over each object of a kind.
import { Environment } from '@marcbachmann/cel-js';
import { at } from '../config/tree.js';
import { windowIssues } from '../roll/window.js';
import type { OwnGate } from '../spec/roll.js';
import type { Spec, SpecIssue } from '../spec/schema.js';

const environment = new Environment().registerVariable('object', 'map').registerVariable('status', 'map');

/** For each object: whether it passes, or undefined where the expression gives no answer, as for a missing field. */
export function gateTest({ expr }: OwnGate): (object: unknown) => boolean | undefined {
  const evaluate = environment.parse(expr);
  return (object) => {
    try {
      const result: unknown = evaluate({ object, status: at(object, 'status') ?? {} });
      return typeof result === 'boolean' ? result : undefined;
    } catch {
      return undefined;
    }
  };
}

/** What only a parser can tell of `roll`. Workflows leave it to the planner, so that they need not load those. */
export function rollIssues({ gates = [], window }: Spec['roll']): SpecIssue[] {
  const ofGates = gates.flatMap(({ expr }, index) => {
    const { valid, type, error } = environment.check(expr);
    const why = valid ? !['bool', 'dyn'].includes(String(type)) && `it gives a ${type}` : error?.message.split('\n')[0];
    const message = `must be CEL over object and status that gives true or false: ${why}`;
    return why ? { path: ['roll', 'gates', index, 'expr'], message } : [];
  });
  return [...ofGates, ...windowIssues(window)];
}
