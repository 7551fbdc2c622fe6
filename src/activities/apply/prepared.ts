// FIRSTBOOT_REQUIRE_PREPARED. A spec chooses both a store key and an address, so it decides who gets the root keys.
import { readPrepared, requirePrepared, preparedDigest } from '../../adapters/store/prepared.js';
import { nodeProblem, ProblemError } from '../../domain/problems.js';
import type { Spec, SpecNode } from '../../domain/spec/schema.js';
import type { ClusterAccess } from '../../domain/spec/views.js';
import type { Step } from '../runtime/step.js';

/** Throws where the worker may not run this spec. Returns its digest where it had to be checked. */
export async function checkPrepared(step: Step, spec: Spec, { planOnly = false } = {}): Promise<string | undefined> {
  if (!step.requirePrepared) return undefined;
  await requirePrepared(step.store, spec, { planOnly });
  return preparedDigest(spec);
}

/** Anyone can start a node's child workflow by itself, so a config goes only where a prepared spec sends it. */
export async function checkPreparedNode(
  step: Step,
  access: ClusterAccess,
  node: SpecNode,
  at = node.address,
): Promise<void> {
  if (!step.requirePrepared) return;
  const digest = step.lock?.prepared;
  const record = digest === undefined ? undefined : await readPrepared(step.store, access, digest);
  const prepared = record?.planOnly ? undefined : record?.nodes.find(({ address }) => address === node.address);
  if (prepared?.configDigest === node.configDigest && [prepared.address, prepared.maintenanceAddress].includes(at))
    return;
  const evidence = 'is in no prepared spec with this config, and the worker runs only those. It was sent nothing';
  throw new ProblemError(nodeProblem('SpecNotPrepared', node, evidence, 'Run: firstboot up'));
}
