import { matchDiskExpression } from '../adapters/talos/disk-expression.js';
import type { TalosCredentials, Target } from '../adapters/talos/port.js';
import { parseSecretYaml } from '../adapters/yaml.js';
import { factsOf } from '../domain/config/facts.js';
import { toMs } from '../domain/duration.js';
import { type Boot, isOtherBoot, sameHardware } from '../domain/identity.js';
import { FIX_CONFIG } from '../domain/preflight/configs.js';
import { judgeMachine, type Machine } from '../domain/preflight/machine.js';
import { foreignProblem, unreachableProblem } from '../domain/preflight/node-plan.js';
import { nodeProblem, ProblemError, throwIfAny } from '../domain/problems.js';
import { installFailedProblem, type NodeJob } from '../domain/provision.js';
import type { SpecNode } from '../domain/spec/schema.js';
import type { ClusterAccess } from '../domain/spec/views.js';
import { UPGRADE_RULES } from '../domain/upgrade/talos-guards.js';
import { checkPreparedNode } from './apply/prepared.js';
import { confirmLock } from './lock/renew.js';
import { nodeTarget } from './node/calls.js';
import { observeNode } from './node/observe.js';
import { type Look, poll } from './runtime/poll.js';
import { readPinnedConfig, readTalosconfig } from './store/secrets.js';
import type { Step } from './runtime/step.js';

export interface ApplyInput {
  access: ClusterAccess;
  node: SpecNode;
  /** The machine that preflight examined, and the disk that it found. No other gets the config. */
  install: NonNullable<NodeJob['install']>;
}

/** With the boot that was given the config, to tell it from any later one. */
export type Applied = ({ action: 'applied' } & Boot) | { action: 'unchanged' };

/** Long enough for a machine that took its config to close its insecure API. */
const AFTER_LOST_REPLY_MS = 2000;
/** A look this near the end of the budget counts as the last. */
const LAST_LOOK_MS = 1000;

async function send(
  step: Step,
  { access, node, install }: ApplyInput,
  machine: Machine,
  at: Target,
): Promise<Look<Applied>> {
  await checkPreparedNode(step, access, node, install.at);
  const config = await readPinnedConfig(step, access, node);
  const yaml = parseSecretYaml(config);
  const approved = {
    ...node,
    approved: { erase: install.disk ?? null, disk: install.shown, configure: true as const },
  };
  const facts = factsOf(yaml.parsed ? yaml.documents : []);
  // The image is for the plan to judge, which has the spec's `acknowledge` and can ask the Image Factory.
  const options = { acknowledged: [UPGRADE_RULES.extensions] };
  throwIfAny(judgeMachine(approved, facts, machine, matchDiskExpression, options).problems);

  await confirmLock(step);
  const { certFingerprint, certIssuer } = machine.identity;
  const sentBefore = step.memo['sentTo'];
  step.memo['sentTo'] = certFingerprint;
  step.memo['sentToIssuer'] = certIssuer;
  const result = await step.talos.apply({ ...at, credentials: undefined }, config, { mode: 'auto', certFingerprint });
  if (result.outcome === 'accepted') return { done: { action: 'applied', certFingerprint, certIssuer } };
  if (result.outcome === 'unknown') await step.sleep(AFTER_LOST_REPLY_MS);
  else if (result.why === 'not-reached' || result.why === 'busy') step.memo['sentTo'] = sentBefore;
  else
    throw new ProblemError(
      nodeProblem('InvalidConfig', node, `refused its config, and is unchanged: ${result.reason}`, FIX_CONFIG),
    );
  return {
    phase: 'applying',
    reason: `it to take its config: ${result.reason}`,
    timeout: () => unreachableProblem(node, result.reason),
  };
}

/** The boot that may have the config. An attempt that died may have sent it without a heartbeat to say so. */
function bootSentTo({ memo, attempt }: Step, { identity }: ApplyInput['install']): Boot | undefined {
  const { sentTo, sentToIssuer } = memo;
  if (typeof sentTo === 'string')
    return { certFingerprint: sentTo, certIssuer: typeof sentToIssuer === 'string' ? sentToIssuer : undefined };
  return attempt > 1 ? { certFingerprint: identity.certFingerprint, certIssuer: identity.certIssuer } : undefined;
}

async function look(step: Step, input: ApplyInput, credentials: TalosCredentials): Promise<Look<Applied>> {
  const { access, node, install } = input;
  const sentTo = bootSentTo(step, install);
  const moved = sentTo && { done: { action: 'applied' as const, ...sentTo } };
  const leased = install.at !== node.address;
  const at = nodeTarget(step, access, node.role, install.at, credentials);
  const observed = await observeNode(step, at, ['machineStatus'], !sentTo);
  switch (observed.state) {
    case 'ours':
      return moved ?? { done: { action: 'unchanged' } };
    case 'foreign':
      if (moved && leased) return moved;
      throw new ProblemError(foreignProblem(node));
    case 'unknown': {
      if (moved && observed.kind === 'refused') return moved;
      const arrived = leased && (await step.talos.read({ ...at, address: node.address }, ['machineStatus'])).ok;
      if (arrived) return moved ?? { done: { action: 'unchanged' } };
      // Only a closed port shows that the config arrived. A silence that lasts may be a slow reboot, which has a longer
      // budget in the next step.
      if (moved && step.now() + LAST_LOOK_MS >= step.startedAt + toMs(access.timeouts.reach)) return moved;
      return {
        phase: 'applying',
        reason: `its Talos API: ${observed.reason}`,
        timeout: () => unreachableProblem(node, observed.reason),
      };
    }
    case 'maintenance': {
      const { machine } = observed;
      if (!sameHardware(machine.identity, install.identity)) {
        if (moved && leased) return moved;
        const evidence = `is no longer the machine that preflight examined at ${install.at}. The one there now was sent nothing`;
        throw new ProblemError(nodeProblem('WrongMachine', node, evidence, 'Check the DHCP leases, then start again.'));
      }
      if (sentTo && isOtherBoot(sentTo, machine.identity)) throw new ProblemError(installFailedProblem(node));
      return send(step, input, machine, at);
    }
  }
}

/** Gives a machine in maintenance mode its config. What is sent depends on what answers in this very attempt. */
export function applyConfig(step: Step, input: ApplyInput): Promise<Applied> {
  return poll(step, { budget: input.access.timeouts.reach, leastMs: 500 }, async () =>
    look(step, input, (await readTalosconfig(step, input.access)).credentials),
  );
}
