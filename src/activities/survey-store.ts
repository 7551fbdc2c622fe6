// The store's part of a survey: the pins, the credentials and the records.
import { judgeTalosconfig } from '../adapters/credentials/talosconfig.js';
import { appliedRecord, manifestsRecord } from '../adapters/store/catalog.js';
import { readRotation } from '../adapters/store/rotation.js';
import type { LedgerView } from '../domain/bootstrap/record.js';
import { ofThisLife } from '../domain/plan/members.js';
import { type CommandRequest, isPowering } from '../domain/plan/plan.js';
import type { Survey } from '../domain/plan/survey.js';
import type { Problem } from '../domain/problems.js';
import { coreOf } from '../domain/spec/views.js';
import { isKubeconfigStored } from './bootstrap.js';
import type { Cluster } from './cluster.js';
import { findOwnKubeconfig } from './kubeconfig.js';
import { ledgerKey, readLedger, recordPath } from './ledger.js';
import { checkConfigs, type CheckedConfigs, checkPins, readClusterFacts } from './pins.js';
import { collecting } from './runtime/poll.js';
import { readTalosconfig, talosconfigProblem } from './secrets.js';

export type Inputs = Pick<Survey, 'problems' | 'identity' | 'facts'> & {
  /** Until every pin holds, no process is started and no machine is contacted. */
  pinsHold: boolean;
  hasCredentials: boolean;
  configs: Promise<CheckedConfigs>;
};

/** These commands send no config, so they need no pin but the bootstrap node's. */
export const sendsConfigs = ({ command }: CommandRequest): boolean =>
  command !== 'destroy' && command !== 'retire' && !isPowering(command);

export async function readInputs(cluster: Cluster, request: CommandRequest): Promise<Inputs> {
  const { spec } = cluster;
  const problems = sendsConfigs(request) ? await checkPins(cluster, spec) : [];
  const pinsHold = problems.length === 0;
  const talosconfig = await collecting(problems, () => readTalosconfig(cluster, spec));
  const late: Problem[] = [];
  const { identity, facts } =
    (pinsHold && (await collecting(late, () => readClusterFacts(cluster, coreOf(spec))))) || {};
  const faults = talosconfig && facts ? judgeTalosconfig(talosconfig, facts, cluster.now()) : [];
  problems.push(...faults.map(({ evidence, expired }) => talosconfigProblem(spec, evidence, expired)));
  if (identity && sendsConfigs(request)) await collecting(problems, () => findOwnKubeconfig(cluster, spec, identity));
  const check = async (): Promise<CheckedConfigs> => {
    const found: Problem[] = [];
    // A rotation changes only secrets, and each node validates its own config.
    const checked = (pinsHold &&
      sendsConfigs(request) &&
      request.command !== 'rotate' &&
      (await collecting(found, () => checkConfigs(cluster, spec)))) || { nodes: [], problems: found };
    return checked.problems.length > 0 ? checked : { ...checked, problems: late.map(({ node: _, ...it }) => it) };
  };
  // The configs are validated while the machines are asked, and an outage of the store shows when that is awaited.
  const configs = check();
  configs.catch(() => {});
  return {
    problems,
    identity,
    facts,
    pinsHold,
    hasCredentials: talosconfig !== undefined && faults.length === 0,
    configs,
  };
}

export type Records = Pick<
  Survey,
  'ledger' | 'ledgerProblems' | 'kubeconfigStored' | 'applied' | 'manifestsDue' | 'rotation'
>;

export async function readRecords(
  cluster: Cluster,
  { identity, problems }: Pick<Inputs, 'identity' | 'problems'>,
): Promise<Records> {
  const { spec, store } = cluster;
  const unread: LedgerView = { state: 'unreadable', reason: 'it was not read' };
  if (!identity)
    return { ledger: unread, ledgerProblems: [], kubeconfigStored: false, applied: undefined, manifestsDue: false };
  // The kubeconfig is stored after the ledger's record, so it is read before it.
  const kubeconfigStored = (await collecting(problems, () => isKubeconfigStored(cluster, identity))) ?? false;
  const path = recordPath(cluster, identity.idHash);
  const [ledger = unread, applied, manifests, may, rotation] = await Promise.all([
    collecting(problems, () => readLedger(cluster, ledgerKey({ spec, identity }))),
    collecting(problems, () => appliedRecord(store, spec).read()),
    collecting(problems, () => manifestsRecord(store, spec).read()),
    collecting(problems, () => store.permissions(path)),
    collecting(problems, () => readRotation(store, spec)),
  ]);
  // A ledger that can be read but not written would stop the run only after the disks are erased.
  const message = `The service may not write the ledger at ${path.mount}/${path.key}.`;
  const next = 'Give it the policy in deploy/policy.hcl, then start again.';
  return {
    ledger,
    ledgerProblems: may?.write === false ? [{ type: 'StoreDenied', message, next }] : [],
    kubeconfigStored,
    applied: ofThisLife(applied?.value, identity.idHash, ledger),
    rotation,
    manifestsDue: manifests?.value?.due ?? false,
  };
}
