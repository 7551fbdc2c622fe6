// What a node itself says is wrong, for the failure of a wait that has run out.
import { podTrouble } from '../../adapters/kubernetes/pods.js';
import { describePullFailure } from '../../adapters/pull-failure.js';
import type { AuthenticatedTarget, Resource } from '../../adapters/talos/port.js';
import { scrubReasons } from '../../adapters/talos/scrub.js';
import type { ServiceStatus } from '../../adapters/talos/services.js';
import { at, textAt } from '../../domain/config/tree.js';
import { type Problem, ProblemError, type ProblemType } from '../../domain/problems.js';
import { type ClusterAccess, controlPlanesOf, type NodeRef } from '../../domain/spec/views.js';
import { type Cluster, target } from '../cluster.js';
import { configOf } from '../resources.js';
import type { ActivityContext } from '../runtime/context.js';
import { readTalosconfig } from '../secrets.js';

const MOST_NODES = 3;
const MOST_CAUSES = 4;

/** A service that only waits for another is named if nothing else is wrong. */
function serviceCauses(services: readonly ServiceStatus[]): string[] {
  const failing = services.filter(
    ({ state, healthy, cause }) =>
      !['Finished', 'Skipped'].includes(state) && cause !== 'starting' && (state !== 'Running' || healthy === false),
  );
  const own = failing.filter(({ cause }) => cause !== 'dependency');
  return (own.length > 0 ? own : failing).map(({ id, state, reason }) => `its service ${id} is ${state} (${reason})`);
}

function installCauses([install]: Resource[], config: string | undefined): string[] {
  const error = textAt(install?.spec, 'error');
  if (!error || config === undefined) return [];
  const cause = /pull/.test(error) ? `it cannot pull ${describePullFailure(error)}` : scrubReasons(error, config)[0];
  return [`its install failed (${cause})`];
}

async function causesOn(step: ActivityContext, node: AuthenticatedTarget): Promise<string[]> {
  const seen = await step.talos.read(node, ['activeConfig', 'timeStatus', 'unattendedInstall', 'staticPods']);
  if (!seen.ok) return [];
  const { activeConfig, timeStatus, unattendedInstall, staticPods } = seen.value.resources;
  const config = configOf(activeConfig);
  const services = await step.talos.services(node, config);
  const unsynced = at(timeStatus[0]?.spec, 'synced') === false;
  return [
    ...installCauses(unattendedInstall, config),
    ...(unsynced ? ['its clock is not in sync with its time servers'] : []),
    ...(services.ok ? serviceCauses(services.value) : []),
    ...staticPods.flatMap(({ id, spec }) => {
      const trouble = podTrouble(spec);
      return trouble ? [`its pod ${id} ${trouble}`] : [];
    }),
  ];
}

/** Adds to each message what its node reports, or with no node what the `otherwise` nodes do. */
export async function withNodeReports<Item extends Pick<Problem, 'node' | 'message'>>(
  step: ActivityContext,
  access: ClusterAccess,
  items: readonly Item[],
  nodes: readonly NodeRef[],
  otherwise: readonly NodeRef[] = [],
): Promise<Item[]> {
  const nodesOf = ({ node }: Item): readonly NodeRef[] =>
    node === undefined ? otherwise : nodes.filter(({ name }) => name === node);
  const asked = [...new Set(items.flatMap(nodesOf))].slice(0, MOST_NODES);
  if (asked.length === 0) return [...items];
  const { credentials } = await readTalosconfig(step, access);
  const reportOf = async (node: NodeRef): Promise<[NodeRef, string]> => {
    const causes = await causesOn(step, target(step, access, node.address, credentials));
    return [node, causes.length > 0 ? ` ${node.name} reports that ${causes.slice(0, MOST_CAUSES).join('; ')}.` : ''];
  };
  const reports = new Map(await Promise.all(asked.map(reportOf)));
  return items.map((item) => ({
    ...item,
    message: nodesOf(item).reduce((message, node) => message + (reports.get(node) ?? ''), item.message),
  }));
}

const WAITS: ProblemType[] = [
  'ConvergenceTimeout',
  'InstallFailed',
  'UpgradeFailed',
  'EtcdUnresolved',
  'ClaimUnresolved',
  'CniTimeout',
  'ClusterUnhealthy',
];

/** Throws the error on. For a wait that has run out, it first adds what the nodes report. */
export async function explainTimeout(cluster: Cluster, node: string | undefined, error: unknown): Promise<never> {
  if (!(error instanceof ProblemError) || !WAITS.includes(error.type)) throw error;
  const { spec } = cluster;
  const nodes = spec.nodes.filter(({ name }) => node === undefined || name === node);
  const [first, ...rest] = await withNodeReports(cluster, spec, error.problems, nodes, controlPlanesOf(spec)).catch(
    () => [],
  );
  throw first ? new ProblemError(first, ...rest) : error;
}
