// The review of an edit, which needs no store, server, machine or key.
import type { ClusterFile } from '../../cluster-file/read.js';
import { STAND_IN } from '../../cluster-file/scope.js';
import { MASK } from '../../domain/diff/decrypted.js';
import type { ValueChange } from '../../domain/diff/values.js';
import { listOf, type Problem, ProblemError } from '../../domain/problems.js';
import { fieldName } from '../../domain/spec/parse.js';
import { checkTalosctl, contextOf, type PrepareRequest } from '../draft.js';
import { NO_STORE } from '../memory-store.js';
import { compare, type NodeReview } from './compare.js';
import { settingChanges } from './settings.js';
import { readWritten, renderSides, type Sides } from './sides.js';

export interface Review {
  cluster: string;
  /** Those that the edit touches. */
  nodes: NodeReview[];
  settings: ValueChange[];
  /** What `up` would refuse. */
  problems: Problem[];
  /** Those that the base does not have. */
  warnings: string[];
  unread: string[];
  /** False where a node could not be compared with the base. */
  complete: boolean;
}

/** A rule that reads a stand-in, or misses a patch that was left out, may be wrong. It then says the same of the base. */
function ruleFindings({ base, head, isRendered }: Sides): Pick<Review, 'problems' | 'warnings'> {
  const lacksPatches = head.nodes.some((it) => ![...it.sharedPatches, ...it.ownPatches].every(isRendered));
  const isOld = ({ next }: Problem): boolean => base?.refusals.some((it) => it.next === next) ?? true;
  const unsure = [
    ...head.refusals.filter((it) => head.unread.length > 0 && (isOld(it) || it.message.includes(MASK))),
    ...head.faults.filter(
      ({ message }) => lacksPatches && message.includes('talosctl validate') && !message.includes('unknown'),
    ),
  ];
  const isNew = (warning: string): boolean =>
    !base?.warnings.has(warning) && !base?.refusals.some(({ message }) => warning.startsWith(message));
  return {
    problems: [...head.faults, ...head.refusals].filter((it) => !unsure.includes(it)),
    warnings: [
      ...[...head.warnings].filter(isNew),
      ...unsure.map(({ message }) => `${message} A secret that was not read may be the cause.`),
    ],
  };
}

function unreadOf({ base, head, isRendered }: Sides): string[] {
  const { secrets, talosconfig, cni, nodes } = head.file.content;
  const aside = head.nodes.flatMap((it) => [...it.sharedPatches, ...it.ownPatches]).filter((it) => !isRendered(it));
  const unchecked = nodes.filter(
    ({ name, config, configDigest }) => (config ?? configDigest) && !head.configs.has(name),
  );
  const lines = [
    head.unread.length > 0 &&
      `The secrets in ${listOf(head.unread, 20)} were not read. An edit of an encrypted value shows, and another value in the environment does not.`,
    aside.length > 0 &&
      `talosctl and the rules did not see ${listOf([...new Set(aside.map((it) => it.name ?? fieldName(it.field)))])}, for lack of secrets.`,
    unchecked.length > 0 &&
      `The config of ${listOf(unchecked.map(({ name }) => name))} was not checked: that needs the store or the cluster's secrets.`,
    (secrets ?? talosconfig) && 'The secrets bundle and the talosconfig were not opened.',
    typeof cni !== 'string' && cni.chart && 'The CNI chart was not rendered.',
    head.file.schematics.size > 0 && 'No Image Factory was asked whether the extensions exist.',
    base?.faults[0] && `The base does not render in full, so some nodes were not compared: ${base.faults[0].message}`,
  ];
  return lines.filter((line) => typeof line === 'string');
}

/** `base` is undefined for a cluster that is new. Throws a ProblemError where the file under review cannot be read. */
export async function review(request: Omit<PrepareRequest, 'store'>, base: ClusterFile | undefined): Promise<Review> {
  const context = contextOf({ ...request, store: NO_STORE });
  const { file } = context;
  if (base && base.access.cluster !== file.access.cluster) {
    const message = `The base is of the cluster ${base.access.cluster}, and ${file.path} is of ${file.access.cluster}.`;
    throw new ProblemError({
      type: 'InvalidSpec',
      message,
      next: 'A cluster keeps its name. For a second cluster, use a folder of its own.',
    });
  }
  await checkTalosctl(context);
  const head = await readWritten(file);
  const unreadable: string[] = [];
  const earlier =
    base &&
    (await readWritten(base).catch((error: unknown) => {
      if (!(error instanceof ProblemError)) throw error;
      unreadable.push(`The base cannot be read, so no config was compared: ${error.problems[0]?.message}`);
      return { ...head, file: base, nodes: [] };
    }));
  const sides = await renderSides(context, earlier, head);
  const [compared, rules] = [compare(sides), ruleFindings(sides)];
  const found: Review = {
    cluster: file.access.cluster,
    nodes: compared.nodes,
    settings: earlier ? await settingChanges(earlier, head) : [],
    problems: [...rules.problems, ...compared.problems],
    warnings: [...rules.warnings, ...compared.warnings],
    unread: [...unreadable, ...unreadOf(sides)],
    complete: unreadable.length === 0 && !sides.base?.faults.length,
  };
  return JSON.parse(JSON.stringify(found).replace(STAND_IN, MASK)) as Review;
}
