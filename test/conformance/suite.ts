// What firstboot assumes of a node. The facts follow one cluster from maintenance mode to its end, so order matters.
import { describe } from '@jest/globals';
import { factsFor, type LeftOut } from './fact.js';
import { changes } from './facts/changes.js';
import { configured } from './facts/configured.js';
import { etcd } from './facts/etcd.js';
import { kubernetes } from './facts/kubernetes.js';
import { loss } from './facts/loss.js';
import { maintenance } from './facts/maintenance.js';
import { upkeep } from './facts/upkeep.js';
import type { NodesFile } from './nodes-file.js';
import { type Bench, Site } from './site.js';

/** Declares a test for each fact that these nodes can show, and returns the others. */
export function conformance(file: NodesFile, bench: Bench): LeftOut[] {
  const site = new Site(file, bench);
  const facts = factsFor(site);
  describe('in maintenance mode', () => maintenance(site, facts));
  describe('with its first config', () => configured(site, facts));
  describe('when its config changes', () => changes(site, facts));
  describe('around the bootstrap', () => etcd(site, facts));
  describe('in a running cluster', () => kubernetes(site, facts));
  describe('in its upkeep', () => upkeep(site, facts));
  describe('when members go', () => loss(site, facts));
  return facts.leftOut;
}
