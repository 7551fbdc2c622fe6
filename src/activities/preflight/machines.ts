import type { TalosCredentials } from '../../adapters/talos/port.js';
import { toMs } from '../../domain/duration.js';
import { isIdentified, sameHardware } from '../../domain/identity.js';
import type { Found } from '../../domain/preflight/node-plan.js';
import { listOf } from '../../domain/problems.js';
import type { Spec, SpecNode } from '../../domain/spec/schema.js';
import { insecureTarget, target } from '../node/calls.js';
import { CONVERGENCE, convergenceOf } from '../node/convergence.js';
import { configDigestOf, observeInsecurely, observeNode, platformNameOf, versionOf } from '../node/observe.js';
import { MOST_NAMED } from '../runtime/poll.js';
import type { Step } from '../runtime/step.js';

const RETRY_MS = 1000;

interface Search {
  step: Step;
  spec: Spec;
  /** Without them, only machines in maintenance mode can be examined. */
  credentials: TalosCredentials | undefined;
  /** No etcd is on record, so the machines are probably in maintenance mode. */
  likelyBlank: boolean;
}

async function findAt(
  { step, spec, credentials, likelyBlank }: Search,
  node: SpecNode,
  address: string,
): Promise<Found> {
  if (!credentials) {
    const observed = await observeInsecurely(step, insecureTarget(step, spec, address));
    return observed.state === 'maintenance' ? observed : { state: 'not-examined' };
  }
  const observed = await observeNode(
    step,
    target(step, spec, address, credentials),
    [...CONVERGENCE, 'version', 'platform', 'etcdMember'],
    likelyBlank,
  );
  if (observed.state === 'unknown') return { state: 'unreachable', reason: observed.reason };
  if (observed.state !== 'ours') return observed;
  const digest = configDigestOf(observed.resources.activeConfig);
  if (digest === undefined) return { state: 'unreachable', reason: 'it does not report its config' };
  const { resources } = observed;
  const converged = convergenceOf(resources, node.configDigest).state === 'converged';
  return {
    state: 'configured',
    digest,
    converged,
    talosVersion: versionOf(resources.version),
    platform: platformNameOf(resources.platform),
    etcdMember: resources.etcdMember.length > 0,
  };
}

/** The final address has the first word: once the node is there, whoever holds its old lease is of no interest. */
async function find(search: Search, node: SpecNode): Promise<Found> {
  const { step, spec } = search;
  const final = await findAt(search, node, node.address);
  const lease = node.maintenanceAddress;
  if (lease === undefined || lease === node.address || final.state === 'configured' || final.state === 'foreign')
    return final;
  const atLease = await observeInsecurely(step, insecureTarget(step, spec, lease));
  if (final.state === 'maintenance') {
    const same = atLease.state === 'maintenance' && sameHardware(atLease.machine.identity, final.machine.identity);
    return same || isIdentified(node.identity, final.machine.identity) ? final : { state: 'address-taken' };
  }
  if (atLease.state === 'maintenance' || final.state !== 'unreachable')
    return atLease.state === 'maintenance' ? atLease : final;
  const reason = atLease.state === 'foreign' ? 'a configured machine answers' : atLease.reason;
  return { state: 'unreachable', reason: `${final.reason}; at its lease ${lease}, ${reason}` };
}

/**
 * A worker of a cluster that was begun but not bootstrapped may have no API until it is, as behind a VIP. Waiting for
 * it here would keep a second start from ever getting that far.
 */
function deferWorkers(spec: Spec, found: Map<SpecNode, Found>): void {
  const controlPlanes = spec.nodes.filter(({ role }) => role === 'controlplane').map((node) => found.get(node));
  const begun = controlPlanes.some((it) => it?.state === 'configured');
  if (!begun || controlPlanes.some((it) => it?.state === 'configured' && it.etcdMember)) return;
  for (const [node, { state }] of found) {
    if (node.role === 'worker' && state === 'unreachable') found.set(node, { state: 'deferred' });
  }
}

/**
 * Looks at every machine, and again at those that do not answer, for up to the `reach` budget or until `hopeless`.
 * The node `vacating` is looked for at its lease alone, since the machine that it replaces still has its address.
 */
export async function inspectMachines(
  search: Search,
  hopeless: (found: ReadonlyMap<SpecNode, Found>) => Promise<boolean>,
  vacating?: string,
): Promise<Map<SpecNode, Found>> {
  const { step, spec } = search;
  const deadline = step.startedAt + toMs(spec.timeouts.reach);
  const found = new Map<SpecNode, Found>();
  const look = (node: SpecNode): Promise<Found> =>
    node.name === vacating && node.maintenanceAddress
      ? findAt(search, node, node.maintenanceAddress)
      : find(search, node);
  for (let pending = spec.nodes; ;) {
    await Promise.all(pending.map(async (node) => found.set(node, await look(node))));
    const settled = new Map(found);
    deferWorkers(spec, settled);
    const silent = spec.nodes.flatMap((node) => {
      const it = settled.get(node);
      return it?.state === 'unreachable' ? [{ node, reason: it.reason }] : [];
    });
    if (silent.length === 0 || step.now() >= deadline || (await hopeless(settled))) return settled;
    step.waiting({
      reason: `${listOf(silent.map(({ node }) => node.name))} to answer`,
      nodes: silent.slice(0, MOST_NAMED).map(({ node, reason }) => [node.name, `its Talos API: ${reason}`]),
    });
    await step.sleep(Math.min(RETRY_MS, Math.max(0, deadline - step.now())));
    pending = spec.nodes.filter((node) => found.get(node)?.state === 'unreachable');
  }
}
