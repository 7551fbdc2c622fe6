import type { RollResult } from '../domain/roll/types.js';
import { finishMeshRotation, isRotating } from '../prepare/rotate.js';
import { type Call, EXIT, type Outcome } from './session/call.js';
import {
  approve,
  attach,
  type Change,
  repinSchedules,
  requireApprover,
  runApproved,
  soundPlan,
  stagedLines,
} from './runs/changing.js';
import { planSummary } from './terminal/plan-view.js';
import { prepareFile } from './session/preparing.js';
import { useStore } from './session/store.js';
import { loadClusterFile } from './session/target.js';
import { withTemporal } from './runs/temporal.js';
import { paint, warningLines } from './terminal/text.js';

async function rollOut(change: Change): Promise<RollResult> {
  const attached = await attach<RollResult>(change, 'rollConfig');
  if (attached) return attached;
  const plan = await soundPlan(change);
  const updates = { ...plan, nodes: plan.nodes.filter(({ action }) => action === 'update') };
  if (updates.nodes.length > 0) {
    change.session.out.note(paint('bold', `This will ${planSummary(updates)}.`));
    await approve(change, 'No machine was changed. The new key stays pinned, so firstboot up would roll it out too.');
  }
  return runApproved<RollResult>(change, 'rollConfig', plan);
}

export async function meshRotate(call: Call<{ yes?: boolean }>): Promise<Outcome> {
  const { yes = false } = call.options;
  const [node = '', path] = call.args;
  const file = await loadClusterFile(path);
  requireApprover(call, yes);
  const rotation = { file, store: useStore(call), node };
  const resumed = await isRotating(rotation);
  const { spec } = await prepareFile(call, file, node);
  const publicKey = spec.nodes.find(({ name }) => name === node)?.mesh?.publicKey ?? '';
  call.out.note(resumed ? `Resuming the unfinished rotation of ${node}'s key.` : `Made a new key for ${node}.`);

  return withTemporal(call, { worker: 'none' }, async (temporal) => {
    const change = { session: call, temporal, spec, yes };
    const roll = await rollOut(change);
    const json = { cluster: spec.cluster, node, publicKey, resumed, finished: roll.converged, roll };
    if (!roll.converged)
      return { code: EXIT.findings, json, lines: [...warningLines(roll.warnings), ...stagedLines(roll)] };
    await repinSchedules(change);
    await finishMeshRotation({ ...rotation, publicKey });
    return {
      json,
      lines: [
        ...warningLines(roll.warnings),
        [paint('green', `${node} has a new mesh key`), `, and its peers know it: ${publicKey}`],
      ],
    };
  });
}
