import { label, nodeProblem, ProblemError } from '../domain/problems.js';
import { declaredNode } from '../domain/removal/candidates.js';
import { commandOf, leftoverWarnings, outcomeOf } from '../domain/removal/fate.js';
import { parseRequest, type RemovalRequest, type ReplaceInput } from '../domain/removal/request.js';
import { isReused } from '../domain/removal/successor.js';
import type { Departure, RemovalPlan, ReplaceResult } from '../domain/removal/types.js';
import type { SpecNode } from '../domain/spec/schema.js';
import { snapshotBefore } from './backup/snapshot.js';
import { depart } from './removal/depart.js';
import { install, passGates } from './removal/install.js';
import { soundPlan, planAllNodes } from './removal/plan.js';
import { settle, updateMesh } from './removal/settle.js';
import { type Change, underLock } from './run/lock.js';
import { withRun } from './run/run.js';

/** Retires a declared node's old machine, dead or alive, and installs the one that is declared now. */
export function replaceNode(input: ReplaceInput): Promise<ReplaceResult> {
  return withRun(async (run) => {
    const request = { command: 'replace', ...parseRequest('replace', input) } as const;
    const { spec } = request;
    const node = declaredNode(request);
    return underLock(run, spec, input, async (change) => {
      const plan = await soundPlan(run, request);
      const [found] = plan.departures;
      change.audit.begin({ nodes: [], problems: [] });

      const voted = found?.member.role === 'controlplane';
      const snapshot = voted ? await snapshotBefore(change, `the replacement of ${label(node)}`) : undefined;
      const old = found && (await retire(change, request, plan, found, node));
      const before = await install(change, plan, node);
      const meshUpdated = await updateMesh(change, plan, before, [node]);
      const healthy = await passGates(change, before, node);

      const installed = { name: node.name, address: node.address };
      const result = { cluster: spec.cluster, ...old, installed, healthy, snapshot: snapshot?.id, meshUpdated };
      return settle(change, plan, await planAllNodes(run, spec), result, node.name);
    });
  });
}

async function retire(
  change: Change,
  request: RemovalRequest,
  plan: RemovalPlan,
  departure: Departure,
  node: SpecNode,
): Promise<Pick<ReplaceResult, 'node' | 'warnings'>> {
  const reused = isReused(node, departure.presence);
  // Talos takes no reset in maintenance mode. With a config it boots from its old data, and can then be erased.
  if (reused && departure.presence.state === 'unbooted') {
    await install(change, plan, node);
    const member = { ...departure.member, address: node.address, hardware: departure.presence.hardware };
    departure = { ...departure, member, fate: 'reset' };
  }
  const warnings = [...(await depart(change, request, plan, departure)), ...leftoverWarnings(departure)];
  if (departure.fate === 'stop' && reused) {
    const evidence = 'has left the cluster and is stopped. It is a container, which Talos cannot erase';
    const next = `Delete it with its volumes, start a new one at its address, then run: ${commandOf(request)}`;
    throw new ProblemError(nodeProblem('ResetFailed', node, evidence, next));
  }
  return { node: outcomeOf(departure), warnings };
}
