import { judgeTalosconfig } from '../../adapters/credentials/talosconfig.js';
import { matchDiskExpression } from '../../adapters/talos/disk-expression.js';
import type { TalosCredentials } from '../../adapters/talos/port.js';
import { refusalProblem } from '../../domain/bootstrap/refusals.js';
import type { BootstrapPlan, Plan } from '../../domain/plan.js';
import type { KnownExtensions } from '../../domain/preflight/booted-image.js';
import { bootstrapPlanOf, UNKNOWN_BOOTSTRAP } from '../../domain/preflight/bootstrap-plan.js';
import { judgeConfigs } from '../../domain/preflight/configs.js';
import { type Found, type Findings, planNode, twinProblems } from '../../domain/preflight/node-plan.js';
import type { Problem, ProblemType } from '../../domain/problems.js';
import type { Spec, SpecNode } from '../../domain/spec/schema.js';
import { coreOf } from '../../domain/spec/views.js';
import { readLedger, recordPath } from '../bootstrap/ledger.js';
import { assess, type ClusterInput, ledgerKey } from '../bootstrap/situation.js';
import { findOwnKubeconfig } from '../store-kubeconfig.js';
import { collecting, despiteOutages } from '../runtime/poll.js';
import { readTalosconfig, talosconfigProblem } from '../store/secrets.js';
import type { Step } from '../runtime/step.js';
import { extensionLookup } from './extensions.js';
import { type CheckedConfigs, checkConfigs, checkContainerConfigs, checkPins, readClusterFacts } from './inputs.js';
import { joiningProblems } from './joining.js';
import { inspectMachines } from './machines.js';
import { readRunning } from './running.js';

/** The problems of a run that has changed nothing come once each, in the order of the steps. */
function distinct(problems: Problem[]): Problem[] {
  return [...new Map(problems.map((problem) => [`${problem.type}${problem.message}`, problem])).values()];
}

function planNodes(
  spec: Spec,
  configs: CheckedConfigs | undefined,
  found: ReadonlyMap<SpecNode, Found> | undefined,
  extensions?: KnownExtensions,
): Findings[] {
  const facts = new Map(configs?.nodes.map((it) => [it.node, it.facts]));
  const options = { acknowledged: spec.acknowledge, extensions };
  return spec.nodes.map((node) =>
    planNode(node, facts.get(node), found?.get(node) ?? { state: 'not-examined' }, matchDiskExpression, options),
  );
}

async function checkAllConfigs(step: Step, spec: Spec): Promise<CheckedConfigs> {
  const problems: Problem[] = [];
  const checked = await collecting(problems, () => checkConfigs(step, spec));
  return checked ?? { nodes: [], problems };
}

/** A ledger that can be read but not written would stop the run only after the disks are erased. */
async function ledgerPermissionProblems(step: Step, input: ClusterInput): Promise<Problem[]> {
  const path = recordPath(step, input.identity.idHash);
  if ((await step.store.permissions(path)).write) return [];
  const message = `The worker may not write the ledger at ${path.mount}/${path.key}.`;
  return [{ type: 'StoreDenied', message, next: 'Give it the policy in deploy/policy.hcl, then start again.' }];
}

/** Refusals that only repeat a problem which preflight has already named. */
const EXPLAINED_BY: Partial<Record<ProblemType, ProblemType>> = {
  ForeignNode: 'ForeignNode',
  LedgerMissing: 'KubeconfigInvalid',
};

async function foreseeBootstrap(
  step: Step,
  input: ClusterInput,
  credentials: TalosCredentials,
  planned: Findings[],
  problems: Problem[],
): Promise<BootstrapPlan> {
  const atLeases = planned.filter(({ plan }) => plan.answersAt !== undefined && plan.answersAt !== plan.address);
  const inMaintenance = new Set(atLeases.map(({ plan }) => plan.address));
  const { situation, decision } = await assess(step, input, { credentials, forecast: true, inMaintenance });
  if (decision.action === 'refuse' && !problems.some(({ type }) => type === EXPLAINED_BY[decision.type]))
    problems.push(refusalProblem(decision, situation.ledger));
  if (decision.action === 'call' || decision.action === 'confirm')
    problems.push(...(await ledgerPermissionProblems(step, input)));
  return bootstrapPlanOf(situation, decision);
}

async function examine(step: Step, spec: Spec, vacating: string | undefined): Promise<Plan> {
  const problems = await checkPins(step, spec);
  const pinsHold = problems.length === 0;
  const talosconfig = await collecting(problems, () => readTalosconfig(step, spec));
  const blank = { cluster: spec.cluster, bootstrap: UNKNOWN_BOOTSTRAP, etcdRunning: false, warnings: [] };
  // Until every pin holds, no process is started and no machine is contacted.
  if (!pinsHold)
    return {
      ...blank,
      nodes: planNodes(spec, undefined, undefined).map(({ plan }) => plan),
      problems: distinct(problems),
    };

  const core = coreOf(spec);
  const late: Problem[] = [];
  const cluster = await collecting(late, () => readClusterFacts(step, core));
  const input = cluster && { core, identity: cluster.identity };
  const faults = talosconfig && cluster ? judgeTalosconfig(talosconfig, cluster.facts, step.now()) : [];
  problems.push(...faults.map(({ evidence, expired }) => talosconfigProblem(spec, evidence, expired)));
  const credentials = faults.length === 0 ? talosconfig?.credentials : undefined;
  if (input) await collecting(problems, () => findOwnKubeconfig(step, input));
  const ledger = input && (await collecting(problems, () => readLedger(step, ledgerKey(input))));

  const extensionsFor = extensionLookup(step);
  const checking = checkAllConfigs(step, spec);
  // There is no point in waiting for a silent machine when the run is going to fail anyway.
  const hopeless = async (found: ReadonlyMap<SpecNode, Found>): Promise<boolean> => {
    const configs = await checking;
    const others = planNodes(spec, configs, found, await extensionsFor(configs, found)).filter(
      ({ plan }) => plan.state !== 'unreachable',
    );
    const known = [...problems, ...configs.problems, ...judgeConfigs(spec, configs, found).problems];
    return known.length > 0 || others.some((node) => node.problems.length > 0);
  };
  const search = { step, spec, credentials, likelyBlank: ledger?.state === 'absent' };
  const [configs, found] = await Promise.all([checking, inspectMachines(search, hopeless, vacating)]);
  const rules = judgeConfigs(spec, configs, found, await readRunning(step, spec, credentials, found));
  const configProblems = [...rules.problems, ...configs.problems];
  const planned = planNodes(spec, configs, found, await extensionsFor(configs, found));
  const nodes = planned.map(({ plan }) => plan);
  problems.push(
    ...configProblems,
    ...(configProblems.length > 0 ? [] : [...late, ...(await checkContainerConfigs(step, spec, found, configs))]),
    ...planned.flatMap((node) => node.problems),
    ...twinProblems(nodes),
  );

  const bootstrap =
    input &&
    credentials &&
    ledger &&
    (await collecting(problems, () => foreseeBootstrap(step, input, credentials, planned, problems)));
  if (cluster && bootstrap?.action === 'bootstrap') problems.push(...(await joiningProblems(core, cluster.facts)));
  const faulty = new Set(problems.map(({ node }) => node));
  return {
    cluster: spec.cluster,
    identity: cluster?.identity,
    nodes: nodes.map((node) => (faulty.has(node.name) ? { ...node, action: 'refuse' } : node)),
    bootstrap: bootstrap ?? UNKNOWN_BOOTSTRAP,
    etcdRunning: [...found.values()].some((it) => it.state === 'configured' && it.etcdMember),
    problems: distinct(problems),
    warnings: [...rules.warnings, ...planned.flatMap((node) => node.warnings)],
  };
}

/** Finds out what a run would do, and every problem that it can foresee. It changes nothing. */
export function preflight(step: Step, spec: Spec, vacating?: string): Promise<Plan> {
  return despiteOutages(step, spec.timeouts.reach, () => examine(step, spec, vacating));
}
