import { sha256 } from '../../adapters/digest.js';
import type { EtcdProgress } from '../../adapters/talos/etcd-progress.js';
import type { AuthenticatedTarget, TalosCredentials } from '../../adapters/talos/port.js';
import { configOf } from '../../adapters/talos/running.js';
import { documentsIn } from '../../adapters/talos/yaml.js';
import { factsOf } from '../../domain/config/facts.js';
import { label } from '../../domain/problems.js';
import type { Core, NodeRef } from '../../domain/spec/views.js';
import { controlTarget } from '../cluster.js';
import { versionOf } from '../resources.js';
import type { ActivityContext } from '../runtime/context.js';

/** A control plane that can give a snapshot. `documents` is the config that it runs, which is a secret. */
export type LiveSource = NodeRef &
  EtcdProgress & { target: AuthenticatedTarget; documents: readonly unknown[]; talosVersion: string | undefined };

async function ask(
  step: ActivityContext,
  node: NodeRef,
  target: AuthenticatedTarget,
  idHash: string,
): Promise<LiveSource | string> {
  const [reading, service] = await Promise.all([
    step.talos.read(target, ['activeConfig', 'version']),
    step.talos.etcdService(target),
  ]);
  if (!reading.ok) return `cannot be read: ${reading.reason}`;
  const { activeConfig, version } = reading.value.resources;
  const documents = documentsIn(configOf(activeConfig));
  if (sha256(factsOf(documents).clusterId ?? '') !== idHash) return 'runs the config of another cluster';
  if (!service.ok || service.value.state !== 'Running') return 'is not running etcd';
  const progress = await step.talos.etcdProgress(target);
  if (!progress.ok) return `does not tell its etcd's status: ${progress.reason}`;
  const { name, address } = node;
  return { name, address, ...progress.value, target, documents, talosVersion: versionOf(version) };
}

/** Asks each control plane directly. `silent` says why each of the others can give no snapshot. */
export async function askSources(
  step: ActivityContext,
  core: Core,
  credentials: TalosCredentials,
  idHash: string,
): Promise<{ sources: LiveSource[]; silent: string[] }> {
  const answers = await Promise.all(
    core.controlPlanes.map(async (node) => {
      const answer = await ask(step, node, controlTarget(step, core, node.address, credentials), idHash);
      return typeof answer === 'string' ? `${label(node)} ${answer}` : answer;
    }),
  );
  return {
    sources: answers.filter((it) => typeof it !== 'string'),
    silent: answers.filter((it) => typeof it === 'string'),
  };
}
