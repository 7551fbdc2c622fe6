// What firstboot assumes of a node. The facts follow one cluster from maintenance mode to its end, so order matters.
import { describe } from '@jest/globals';
import { type Facts, factsFor, type LeftOut } from './fact.js';
import { changes } from './facts/changes.js';
import { configured } from './facts/configured.js';
import { etcd } from './facts/etcd.js';
import { kubernetes } from './facts/kubernetes.js';
import { loss } from './facts/loss.js';
import { maintenance } from './facts/maintenance.js';
import { spareMachine } from './facts/spare-machine.js';
import { upkeep } from './facts/upkeep.js';
import type { NodesFile } from './nodes-file.js';
import { type Bench, Site } from './site.js';

const SUBJECTS: [string, (site: Site, facts: Facts) => void][] = [
  ['in maintenance mode', maintenance],
  ['with its first config', configured],
  ['when its config changes', changes],
  ['around the bootstrap', etcd],
  ['in a running cluster', kubernetes],
  ['in its upkeep', upkeep],
  ['when members go', loss],
];

/** Declares a test for each fact that these nodes can show, and returns the others. */
export function conformance(file: NodesFile, bench: Bench): LeftOut[] {
  const { controlPlanes, worker, spare, ...common } = file;
  const leftOut: LeftOut[] = [];
  if (controlPlanes) {
    const site = new Site({ ...common, controlPlanes, worker }, bench);
    const facts = factsFor(site);
    describe.each(SUBJECTS)('%s', (_title, declare) => {
      declare(site, facts);
    });
    leftOut.push(...facts.leftOut);
  }
  if (spare) {
    const site = new Site({ ...common, spare }, bench);
    const facts = factsFor(site);
    describe('from its ISO to its halt', () => {
      spareMachine(site, facts);
    });
    leftOut.push(...facts.leftOut);
  }
  return leftOut;
}
