// What the nodes themselves say is wrong: in the reason for a wait while it lasts, and in its failure.
import { BOOT_FROM_DISK, HALTS } from '../../domain/preflight/medium.js';
import type { PlanStep } from '../../domain/plan/steps.js';
import { type Problem, ProblemError, type ProblemType } from '../../domain/problems.js';
import { type ClusterAccess, controlPlanesOf, type NodeRef } from '../../domain/spec/views.js';
import type { Waiting } from '../../domain/status.js';
import { type Cluster, target } from '../cluster.js';
import type { ActivityContext } from '../runtime/context.js';
import { readTalosconfig } from '../secrets.js';
import { reportOf } from './causes.js';

const MOST_NODES = 3;

/** Whichever node waits for that, it is the control planes that can tell why. */
const isForApi = (text: string): boolean => text.includes('the Kubernetes API: ');

/** Adds to each message what its node reports, or with no node or no API what the `otherwise` nodes do. */
export async function withNodeReports<Item extends Pick<Problem, 'node' | 'message'>>(
  step: ActivityContext,
  access: ClusterAccess,
  items: readonly Item[],
  nodes: readonly NodeRef[],
  otherwise: readonly NodeRef[] = [],
): Promise<Item[]> {
  const nodesOf = ({ node, message }: Item): readonly NodeRef[] =>
    node === undefined || (otherwise.length > 0 && isForApi(message))
      ? otherwise
      : nodes.filter(({ name }) => name === node);
  const asked = [...new Set(items.flatMap(nodesOf))].slice(0, MOST_NODES);
  if (asked.length === 0) return [...items];
  const { credentials } = await readTalosconfig(step, access);
  const ask = async (node: NodeRef): Promise<[NodeRef, string]> => {
    const report = await reportOf(step.talos, node.name, target(step, access, node.address, credentials));
    return [node, report ? ` ${report}.` : ''];
  };
  const reports = new Map(await Promise.all(asked.map(ask)));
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
  'RestoreFailed',
  'RotationFailed',
];

/** Throws the error on. For a wait that has run out, it first adds what the nodes report. */
export async function explainTimeout(cluster: Cluster, node: string | undefined, error: unknown): Promise<never> {
  if (!(error instanceof ProblemError) || !WAITS.includes(error.type)) throw error;
  const { spec } = cluster;
  const nodes = spec.nodes.filter(({ name }) => node === undefined || name === node);
  const reported = await withNodeReports(cluster, spec, error.problems, nodes, controlPlanesOf(spec)).catch(() => []);
  const [first, ...rest] = reported.map((it) =>
    it.message.includes(HALTS) ? { ...it, next: `${BOOT_FROM_DISK} ${it.next}` } : it,
  );
  throw first ? new ProblemError(first, ...rest) : error;
}

/** The waits of a node's turn, and the kinds of step, that are for a machine and not for its pods or its peers. */
const PHASES = ['installing', 'booting', 'upgrading', 'rebooting', 'rejoining', 'resetting'];
const KINDS: PlanStep['kind'][] = [
  'bootstrap',
  'gates',
  'cni',
  'wipe',
  'recover',
  'readBack',
  'awaitMachines',
  'release',
  'resume',
];

/** Most waits end sooner. In a large cluster the nodes share a steady rate of these looks. */
const FIRST_LOOK_MS = 3000;
const MS_PER_NODE = 30;
const SHARE_OF_WAIT = 0.1;
const MOST_PAUSE_MS = 30_000;
/** A closed port is the rule during an install or a reboot. */
const START_MS = 180_000;

function nodesBehind({ spec }: Cluster, kind: PlanStep['kind'], own: string | undefined, wait: Waiting): NodeRef[] {
  if (own !== undefined && isForApi(wait.reason)) return controlPlanesOf(spec).slice(0, MOST_NODES);
  if (own === undefined ? !KINDS.includes(kind) : !PHASES.includes(wait.phase ?? '')) return [];
  const names = own === undefined ? (wait.nodes ?? []).map(([name]) => name) : [own];
  const nodes = names.length > 0 ? spec.nodes.filter(({ name }) => names.includes(name)) : controlPlanesOf(spec);
  return nodes.slice(0, MOST_NODES);
}

/** Does an activity's work, and adds to each of its waits what the nodes behind it report. No look waits for that. */
export async function explaining<C extends Cluster, T>(
  cluster: C,
  { kind, node }: { kind: PlanStep['kind']; node: string | undefined },
  work: (cluster: C) => Promise<T>,
): Promise<T> {
  const leastMs = Math.max(FIRST_LOOK_MS, node === undefined ? 0 : MS_PER_NODE * cluster.spec.nodes.length);
  const reports = new Map<string, string | undefined>();
  let latest: Waiting | undefined;
  let timer: NodeJS.Timeout | undefined;
  const behind = (): NodeRef[] => (latest ? nodesBehind(cluster, kind, node, latest) : []);
  const told = (reason: string, names: readonly string[]): string => {
    const said = names.flatMap((name) => reports.get(name) ?? []);
    // What a node said before it went down is of another moment.
    return [reason, ...said.filter((it) => it.includes(HALTS) || !reason.startsWith('its Talos API'))].join('. ');
  };
  const show = (): void => {
    if (!latest) return;
    const names = behind().map(({ name }) => name);
    const nodes = latest.nodes?.map(([name, reason]): [string, string] => [name, told(reason, [name])]);
    cluster.waiting({ ...latest, reason: told(latest.reason, names), nodes });
  };
  const look = async (): Promise<void> => {
    const credentials = await cluster.credentials();
    const ask = async ({ name, address }: NodeRef): Promise<[string, string | undefined]> => [
      name,
      await reportOf(cluster.talos, name, target(cluster, cluster.spec, address, credentials)),
    ];
    const answers = await Promise.all(behind().map(ask));
    reports.clear();
    const mayBeStarting = cluster.now() - cluster.startedAt < START_MS;
    for (const [name, report] of answers) if (!(mayBeStarting && report?.includes(HALTS))) reports.set(name, report);
    show();
  };
  const lookLater = (): void => {
    const ms = Math.max(leastMs, Math.min((cluster.now() - cluster.startedAt) * SHARE_OF_WAIT, MOST_PAUSE_MS));
    // A look that fails only leaves the reason as it is.
    const next = (): unknown => latest && lookLater();
    timer = setTimeout(() => void look().then(next, next), ms);
  };
  const waiting = (wait: Waiting): void => {
    if (wait.phase !== latest?.phase) reports.clear();
    latest = wait;
    if (!timer) lookLater();
    show();
  };
  try {
    return await work({ ...cluster, waiting });
  } catch (error) {
    return await explainTimeout(cluster, node, error);
  } finally {
    latest = undefined;
    clearTimeout(timer);
  }
}
