import type { HealthCheck, HealthResult, TalosCredentials } from '../adapters/talos/port.js';
import { toMs } from '../domain/duration.js';
import { label, listOf, type Problem } from '../domain/problems.js';
import type { Member, NodeRef, ClusterAccess } from '../domain/spec/views.js';
import type { GateInput } from './await-cni.js';
import { controlTarget } from './node/calls.js';
import { type Look, MOST_NAMED, poll } from './runtime/poll.js';
import { readTalosconfig } from './store/secrets.js';
import type { Step } from './runtime/step.js';

/** Talos looks every 5 s, so a shorter run could end before its first answer. */
const LEAST_WAIT_MS = 6000;

export function membersMentioned({ mentions }: HealthCheck, members: readonly Member[]): Member[] {
  const words = new Set(mentions);
  return members.filter(
    ({ name, address, clusterAddress }) => words.has(name) || words.has(address) || words.has(clusterAddress),
  );
}

/** Completes "waiting for", in words of our own. */
export function describeCheck(check: HealthCheck, members: readonly Member[]): string {
  const named = membersMentioned(check, members).map(label);
  return named.length > 0 ? `${check.check}, held up by ${listOf(named)}` : check.check;
}

/** One run of `talosctl health`, through one control plane and with the full node lists. */
export function runHealth(
  step: Step,
  access: ClusterAccess,
  credentials: TalosCredentials,
  run: { through: NodeRef; members: readonly Member[]; waitMs: number },
): Promise<HealthResult> {
  const addresses = (role: Member['role']): string[] =>
    run.members.filter((it) => it.role === role && it.clusterAddress).map((it) => it.clusterAddress);
  return step.talos.health(controlTarget(step, access, run.through.address, credentials), {
    controlPlanes: addresses('controlplane'),
    workers: addresses('worker'),
    waitMs: run.waitMs,
    onWaiting(check) {
      const nodes = membersMentioned(check, run.members)
        .slice(0, MOST_NAMED)
        .map(({ name }): [string, string] => [name, check.check]);
      step.waiting({ reason: describeCheck(check, run.members), nodes });
    },
  });
}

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
    const waitMs = Math.max(LEAST_WAIT_MS, step.startedAt + toMs(core.timeouts.health) - step.now());
    const result = await runHealth(step, core, credentials, { through, members, waitMs });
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
