import { at, isMap } from './config/tree.js';
import type { HeldLock } from './lock.js';
import type { Problem } from './problems.js';
import type { Role } from './spec/fields.js';
import type { NodeRef } from './spec/views.js';

export const STATUS_QUERY = 'status';
export const PROGRESS_SIGNAL = 'progress';
export const CLUSTER_ATTRIBUTE = 'TalosCluster';
export const PHASE_ATTRIBUTE = 'FirstbootPhase';

/** The id that only one changing run of a cluster can hold. */
export function lockId(cluster: string): string {
  return `cluster/${cluster}`;
}

export interface NodeStatus extends NodeRef {
  role: Role;
  phase: string;
  /** When it entered that phase. */
  since: string;
  waitingFor?: string | undefined;
  /** Set from the start of its drain until it is uncordoned, so a run that ends between them names it. */
  cordoned?: true | undefined;
}

/** The answer to the query `status`. */
export interface RunStatus {
  workflow: string;
  cluster?: string | undefined;
  /** A step's name while it runs; `done`, `failed` or `cancelled` at the end. */
  phase: string;
  startedAt: string;
  waitingFor?: string | undefined;
  nodes: NodeStatus[];
  problems: Problem[];
  /** Set in a run that was started under another id: the id of the run that does the work. */
  runsAs?: string | undefined;
  /** Set while a large roll is in one of its groups: the id of the child whose status has those nodes' lines. */
  group?: string | undefined;
}

/** The run that an activity or a child works for: it shows their waits, and they act under its lock. */
export interface ReportTo {
  workflowId: string;
  runId: string;
  lock?: HeldLock | undefined;
}

/** Where an activity reports what it waits for: a run, and one of its nodes or steps. */
export interface Watch extends ReportTo {
  subject: { node: string } | { step: string };
}

export interface Waiting {
  /** Completes "waiting for". */
  reason: string;
  /** For a node: the phase that it is in. */
  phase?: string | undefined;
  /** For a step: the nodes that it waits for, each with its own reason. */
  nodes?: [name: string, reason: string][] | undefined;
}

export type ProgressUpdate = Waiting & { subject: Watch['subject'] };

function isProgressUpdate(value: unknown): value is ProgressUpdate {
  const isText = (field: unknown): boolean => typeof field === 'string';
  const [subject, reason, phase = '', nodes = []] = ['subject', 'reason', 'phase', 'nodes'].map((name) =>
    at(value, name),
  );
  const pairs =
    Array.isArray(nodes) && nodes.every((pair) => Array.isArray(pair) && pair.length === 2 && pair.every(isText));
  return isMap(subject) && isText(reason) && isText(phase) && pairs;
}

/** The well-formed updates in a signal. It does without zod, which the child of each node would have to load. */
export function progressIn(signal: unknown): ProgressUpdate[] {
  return Array.isArray(signal) ? signal.filter(isProgressUpdate) : [];
}

/** Keeps users' text from being read as Markdown or HTML. An underscore inside a word means nothing in either. */
export function escapeMarkdown(text: string): string {
  return text.replace(/[\\`*[\]<>|~&#!]|(?<![a-z\d])_|_(?![a-z\d])/gi, '\\$&').replace(/\s+/g, ' ');
}

/** The run's current details in the web UI, as lists, since its tables have no cell padding. */
export function renderDetails(status: RunStatus, steps: readonly string[] = []): string {
  const waiting = (reason: string | undefined): string => (reason ? `, waiting for ${escapeMarkdown(reason)}` : '');
  return [
    `**${escapeMarkdown(status.cluster ?? status.workflow)}**: ${status.phase}${waiting(status.waitingFor)}`,
    ...(steps.length > 0 ? [steps.map((step, index) => `${index + 1}. ${escapeMarkdown(step)}`).join('\n')] : []),
    status.nodes
      .map(
        (node) =>
          `- **${escapeMarkdown(node.name)}** (${node.address}): ${node.phase}${node.cordoned ? ', cordoned' : ''}${waiting(node.waitingFor)}`,
      )
      .join('\n'),
    ...status.problems
      .slice(0, 20)
      .map(({ type, message, next }) => `**${type}**: ${escapeMarkdown(`${message} ${next}`)}`),
  ].join('\n\n');
}

/** How many nodes one wait lists, since each report is an event in the run's history. */
export const MOST_NAMED = 50;
