import type { ClusterPlan } from '../domain/plan/plan.js';
import { stepsOf } from '../domain/plan/steps.js';
import { listOf } from '../domain/problems.js';
import { finishMeshRotation, isRotating } from '../prepare/rotate.js';
import { changeCluster } from './runs/change.js';
import { withTemporal } from './runs/temporal.js';
import { type Call, UsageError } from './session/call.js';
import { requireApprover } from './session/confirm.js';
import type { Outcome } from './session/outcome.js';
import { specToApply } from './session/preparing.js';
import { useStore } from './session/store.js';
import { loadClusterFile } from './session/target.js';
import { applyOutcome } from './terminal/result-view.js';
import { paint } from './terminal/text.js';

/** Whoever asks for a new key, perhaps with --yes, does not expect a disk to be erased. */
function refuseInstalls({ steps }: ClusterPlan): void {
  const names = stepsOf(steps, 'install', 'repair').map(({ node }) => node.name);
  if (names.length === 0) return;
  throw new UsageError(
    `The file would also install ${listOf(names)}, which a rotation does not do. No key or machine was changed.`,
    'Run firstboot up first.',
  );
}

export async function meshRotate(call: Call<{ yes?: boolean }>): Promise<Outcome> {
  const { yes = false } = call.options;
  const [node = '', path] = call.args;
  const file = await loadClusterFile(path);
  requireApprover(call, yes);
  const rotation = { file, store: useStore(call), node };
  const resumed = await isRotating(rotation);
  const drafted = await specToApply(call, { kind: 'cluster', path: file.path, file }, { yes, rotate: node });
  const { spec } = drafted;
  const publicKey = spec.nodes.find(({ name }) => name === node)?.mesh?.publicKey ?? '';
  call.out.note(resumed ? `Resuming the unfinished rotation of ${node}'s key.` : `Made a new key for ${node}.`);

  const { code, lines, result } = await withTemporal(call, { worker: 'none' }, (temporal) =>
    applyOutcome(changeCluster(call, temporal, 'applyCluster', spec, { ...drafted, yes, check: refuseInstalls })),
  );
  const finished = result.state === 'healthy';
  const { cluster, nodes } = spec;
  const unchanged = nodes.map(({ name, address }) => ({ name, address, action: 'unchanged' }));
  const json = {
    cluster,
    node,
    publicKey,
    resumed,
    finished,
    roll: result.roll ?? { cluster, nodes: unchanged, converged: true },
  };
  if (!finished) return { code, json, lines };
  await finishMeshRotation({ ...rotation, publicKey });
  return {
    code,
    json,
    lines: [...lines, [paint('green', `${node} has a new mesh key`), `, and its peers know it: ${publicKey}`]],
  };
}
