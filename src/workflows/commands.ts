// The workflows that plan a change to a cluster, or make it. They differ only in their request and their result.
import { parseRetireInput, type RetireInput } from '../domain/bootstrap/retirement.js';
import type { AnyPlan, ClusterPlan, CommandRequest, RemovalPlan, RestorePlan } from '../domain/plan/plan.js';
import {
  type DestroyInput,
  parseRemovalInput,
  parseRequest,
  type RemovalInput,
  type RemoveInput,
  type ReplaceInput,
} from '../domain/removal/request.js';
import { parseRestoreInput, type RestoreInput } from '../domain/restore/types.js';
import { parseRebootInput, type RebootInput } from '../domain/roll/request.js';
import { parseSpec } from '../domain/spec/parse.js';
import type { SpecInput } from '../domain/spec/schema.js';
import { changing, makePlan } from './changing.js';
import {
  applyResult,
  bootResult,
  destroyResult,
  rebootResult,
  removeResult,
  replaceResult,
  restoreResult,
  retireResult,
  rollResult,
} from './results.js';
import { withRun } from './run/run.js';

const ofSpec =
  (command: 'apply' | 'install' | 'update') =>
  (input: SpecInput): CommandRequest => ({ command, spec: parseSpec(input) });
const restoreRequest = (input: RestoreInput): CommandRequest => ({ command: 'restore', ...parseRestoreInput(input) });

/** Brings a cluster to its spec from wherever it is. */
export const applyCluster = changing(ofSpec('apply'), applyResult);

/** The part of `applyCluster` that installs machines and forms the cluster. It changes no configured node. */
export const firstBoot = changing(ofSpec('install'), bootResult);

/** The part of `applyCluster` that brings configured nodes to their pins. It installs no machine. */
export const rollConfig = changing(ofSpec('update'), rollResult);

/** Gives nodes their turn, with no config sent. */
export const rebootCluster = changing(
  (input: RebootInput) => ({ command: 'reboot', ...parseRebootInput(input) }),
  rebootResult,
);

/** Takes out a node that the spec no longer declares. */
export const removeNode = changing(
  (input: RemoveInput) => ({ command: 'remove', ...parseRequest('remove', input) }),
  removeResult,
);

/** Retires a declared node's old machine, dead or alive, and installs the one that is declared now. */
export const replaceNode = changing(
  (input: ReplaceInput) => ({ command: 'replace', ...parseRequest('replace', input) }),
  replaceResult,
);

/** Returns every machine to maintenance mode, and retires the ledger record. Keys, backups and audit records stay. */
export const destroyCluster = changing(
  (input: DestroyInput) => ({ command: 'destroy', ...parseRequest('destroy', input) }),
  destroyResult,
);

/** Brings etcd back from a backup. */
export const restoreCluster = changing(restoreRequest, restoreResult);

/** An operator's permission for one rebuild with the same secrets. */
export const retireBootstrap = changing(
  (input: RetireInput) => ({ command: 'retire', ...parseRetireInput(input) }),
  retireResult,
);

/** What a changing workflow would do with the same input, and every problem. It takes no lock, and changes nothing. */
function planning<Input, Result extends AnyPlan>(
  parse: (input: Input) => CommandRequest,
): (input: Input) => Promise<Result> {
  return (input) =>
    withRun(async (run) => {
      const request = parse(input);
      await run.open(request.spec.cluster, request.spec.nodes);
      return (await makePlan(run, request)).plan as Result;
    });
}

export const planCluster = planning<SpecInput, ClusterPlan>(ofSpec('apply'));
export const planRemoval = planning<RemovalInput, RemovalPlan>(parseRemovalInput);
export const planRestore = planning<RestoreInput, RestorePlan>(restoreRequest);
