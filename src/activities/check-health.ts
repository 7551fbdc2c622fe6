import type { HealthCheck } from '../adapters/talos/port.js';
import { toMs } from '../domain/duration.js';
import { label, type Problem } from '../domain/problems.js';
import type { Member, NodeRef } from '../domain/spec/views.js';
import type { GateInput } from './await-cni.js';
import { readNodesOf } from './health/nodes.js';
import { describeCheck, membersMentioned, runHealth } from './health/talosctl.js';
import { withKubernetes } from './node/calls.js';
import { type Look, poll } from './runtime/poll.js';
import type { Step } from './runtime/step.js';
import { readTalosconfig } from './store/secrets.js';

/** Talos looks every 5 s, so a shorter run could end before its first answer. */
const LEAST_WAIT_MS = 6000;

function unhealthy(check: HealthCheck, members: readonly Member[], through: NodeRef, waited: string): Problem {
  const [first] = membersMentioned(check, members);
  return {
    type: 'ClusterUnhealthy',
    ...(first && { node: first.name }),
    message: `talosctl health waited ${waited} for ${describeCheck(check, members)}. The kubeconfig is stored.`,
    next: `See its full reason with: talosctl health -e ${through.address} -n ${through.address}. Then start again.`,
  };
}

/** Runs `talosctl health` until it passes. Only a check that Talos reports as failing makes the cluster unhealthy. */
export function checkHealth(step: Step, { core, members }: GateInput): Promise<void> {
  let turn = core.controlPlanes.findIndex(({ name }) => name === core.bootstrapNode);
  // Talos 1.12 ends a check at its own limit, whatever the time allowed, so the command may have to run again.
  return poll(step, { budget: core.timeouts.health, leastMs: 1000 }, async (): Promise<Look<void>> => {
    const { credentials } = await readTalosconfig(step, core);
    const through = core.controlPlanes[turn % core.controlPlanes.length] ?? { name: core.bootstrapNode, address: '' };
    const listed = await withKubernetes(step, core, (api) => readNodesOf(step, core, api, members));
    const nodes = listed.ok ? listed.value : [];
    const waitMs = Math.max(LEAST_WAIT_MS, step.startedAt + toMs(core.timeouts.health) - step.now());
    const result = await runHealth(step, core, credentials, { through, members, nodes, waitMs });
    if (result.verdict === 'healthy') return { done: undefined };
    if (result.verdict === 'unhealthy') {
      return {
        reason: describeCheck(result, members),
        timeout: (waited) => unhealthy(result, members, through, waited),
      };
    }
    turn += 1;
    const reason = `a verdict from talosctl health through ${label(through)}: ${result.reason}`;
    const next =
      'That says nothing about the cluster. Check that the worker reaches the control planes, then start again.';
    return {
      reason,
      timeout: (waited) => ({ type: 'HealthInconclusive', message: `Waited ${waited} for ${reason}.`, next }),
    };
  });
}
