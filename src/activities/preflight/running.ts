import type { TalosCredentials } from '../../adapters/talos/port.js';
import { parseSecretYaml } from '../../adapters/yaml.js';
import { factsOf } from '../../domain/config/facts.js';
import { getsNewConfig, type Running } from '../../domain/preflight/configs.js';
import type { Found } from '../../domain/preflight/node-plan.js';
import type { Spec, SpecNode } from '../../domain/spec/schema.js';
import { target } from '../node/calls.js';
import { NETWORK, networkOf } from '../node/network.js';
import { configOf } from '../node/observe.js';
import type { Step } from '../runtime/step.js';

/** What the config rules need of each running node whose config is to change. A cluster at its pins is not asked. */
export async function readRunning(
  step: Step,
  spec: Spec,
  credentials: TalosCredentials | undefined,
  found: ReadonlyMap<SpecNode, Found>,
): Promise<Map<SpecNode, Running>> {
  const running = new Map<SpecNode, Running>();
  if (!credentials) return running;
  const changing = [...found].filter(([node, it]) => it.state === 'configured' && getsNewConfig(node, it));
  await Promise.all(
    changing.map(async ([node]) => {
      const answer = await step.talos.read(target(step, spec, node.address, credentials), [...NETWORK, 'activeConfig']);
      // A node that stops answering here is reported by the dry run of its change.
      if (!answer.ok) return;
      const { resources } = answer.value;
      const live = node.role === 'controlplane' ? parseSecretYaml(configOf(resources.activeConfig) ?? '') : undefined;
      running.set(node, {
        machine: { ...networkOf(resources), isNew: false },
        liveEndpoint: live?.parsed ? factsOf(live.documents).endpoint : undefined,
      });
    }),
  );
  return running;
}
