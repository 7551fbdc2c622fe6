// The workflows that plan a change to a cluster, or make it. They differ only in their request and their result.
import { parseRetireInput, type RetireInput } from '../domain/bootstrap/retirement.js';
import type { AnyPlan, ClusterPlan, CommandRequest, RemovalPlan, RestorePlan } from '../domain/plan/plan.js';
import { type InputOf, parseRemovalInput, parseRequest, type RemovalInput, type Request } from '../domain/request.js';
import { parseRestoreInput, type RestoreInput } from '../domain/restore/types.js';
import { parseSpec } from '../domain/spec/parse.js';
import type { SpecInput } from '../domain/spec/schema.js';
import { changing, makePlan } from './changing.js';
import {
  applyResult,
  bootResult,
  destroyResult,
  powerResult,
  rebootResult,
  removeResult,
  replaceResult,
  restoreResult,
  retireResult,
  rollResult,
  rotationResult,
} from './results.js';
import { withRun } from './run/run.js';

const ofSpec =
  (command: 'apply' | 'install' | 'update' | 'start') =>
  (input: SpecInput): CommandRequest => ({ command, spec: parseSpec(input) });
const withOptions =
  <Name extends Request['command']>(command: Name) =>
  (input: InputOf<Name>): CommandRequest =>
    ({ command, ...parseRequest(command, input) }) as CommandRequest;
const restoreRequest = (input: RestoreInput): CommandRequest => ({ command: 'restore', ...parseRestoreInput(input) });

/** Brings a cluster to its spec from wherever it is. */
export const applyCluster = changing(ofSpec('apply'), applyResult);

/** The part of `applyCluster` that installs machines and forms the cluster. It changes no configured node. */
export const firstBoot = changing(ofSpec('install'), bootResult);

/** The part of `applyCluster` that brings configured nodes to their pins. It installs no machine. */
export const rollConfig = changing(ofSpec('update'), rollResult);

/** Gives nodes their turn, with no config sent. */
export const rebootCluster = changing(withOptions('reboot'), rebootResult);

/** Drains a node, and takes it out of service until it is released. */
export const holdNode = changing(withOptions('hold'), powerResult);

export const releaseNode = changing(withOptions('release'), powerResult);

/** Powers the cluster off, in order. */
export const shutdownCluster = changing(withOptions('shutdown'), powerResult);

/** Awaits the machines, and undoes what `shutdownCluster` did. */
export const startCluster = changing(ofSpec('start'), powerResult);

/** Replaces the cluster's keys while it runs, with those that an operator has drafted. */
export const rotateSecrets = changing(withOptions('rotate'), rotationResult);

/** Takes out a node that the spec no longer declares. */
export const removeNode = changing(withOptions('remove'), removeResult);

/** Retires a declared node's old machine, dead or alive, and installs the one that is declared now. */
export const replaceNode = changing(withOptions('replace'), replaceResult);

/** Returns every machine to maintenance mode, and retires the ledger record. Keys, backups and audit records stay. */
export const destroyCluster = changing(withOptions('destroy'), destroyResult);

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
