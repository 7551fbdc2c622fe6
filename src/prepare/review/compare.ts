// What an edit does to each node, judged by the rules of a plan, with the earlier file in place of the machines.
import { platformOf } from '../../cluster-file/platform.js';
import type { ClusterFile } from '../../cluster-file/read.js';
import type { FileNode } from '../../cluster-file/schema.js';
import { problemMask } from '../../domain/diff/decrypted.js';
import { type ValueChange, valueChanges } from '../../domain/diff/values.js';
import type { Problem } from '../../domain/problems.js';
import { judgeChange, type Judgement } from '../../domain/roll/change.js';
import { fieldName } from '../../domain/spec/parse.js';
import { versionsOf } from '../../domain/upgrade/components.js';
import { compareReleases, parseInstaller } from '../../domain/upgrade/installer.js';
import { nodeKubernetesProblem, skewProblem } from '../../domain/upgrade/kubernetes-guards.js';
import { namedIn, type NodeSoftware } from '../../domain/upgrade/software.js';
import { judgeTalos, notesOn, type TalosMove } from '../../domain/upgrade/talos-guards.js';
import { decryptedIn, type Input } from '../inputs.js';
import { earlierOf } from '../rendering.js';
import type { Side, Sides } from './sides.js';

export interface NodeReview {
  name: string;
  action: 'add' | 'update' | 'leave';
  /** Missing where only what could not be judged has changed. */
  effect?: Judgement['effect'] | undefined;
  talos?: TalosMove | undefined;
  kubernetes?: { from: string; to: string } | undefined;
  /** The patches that have changed, and whose effect is not known without their secrets. */
  unjudged: string[];
  changes: ValueChange[];
}

interface Version {
  node: FileNode;
  digest: string | undefined;
  documents(): unknown[];
  /** What is not in those documents. */
  aside: Input[];
  secret: ReturnType<typeof decryptedIn>;
}

function versionsIn(side: Side | undefined, { isRendered }: Sides): Map<string, Version> {
  const entries = (side?.nodes ?? []).map((inputs): [string, Version] => {
    const { node, given, sharedPatches, ownPatches } = inputs;
    const config = side?.configs.get(node.name);
    const text = config?.text ?? (given?.unread ? undefined : given?.text);
    const aside = given?.unread ? [given] : [...sharedPatches, ...ownPatches].filter((it) => !isRendered(it));
    let documents: unknown[] | undefined;
    const read = (): unknown[] => (documents ??= earlierOf(text ?? '').documents);
    return [node.name, { node, digest: config?.digest ?? text, documents: read, aside, secret: decryptedIn([inputs]) }];
  });
  return new Map(entries);
}

const readable = ({ unread, documents }: Input): unknown[] => (unread === 'opaque' ? [] : documents);

function extensionsIn(files: readonly ClusterFile[]): Map<string, string[]> {
  const all = files.flatMap(({ schematics }) => [...schematics.values()]);
  return new Map(
    all.map(({ id, definition }) => [
      id,
      (definition.customization?.systemExtensions?.officialExtensions ?? []).map((it) => it.replace(/.*\//, '')),
    ]),
  );
}

/** The node as it is if it runs what the base says. */
function softwareOf(
  base: ClusterFile,
  before: Version,
  after: Version,
  extensions: ReadonlyMap<string, string[]>,
): NodeSoftware | undefined {
  const { name, role, mode = 'auto', address } = after.node;
  const [live, pinned] = [namedIn(before.documents(), role), namedIn(after.documents(), role)];
  const installer = parseInstaller(live.installer);
  const version = installer?.version ?? base.content.talosVersion;
  if (version === undefined) return undefined;
  const { name: platform, secureBoot } = platformOf(base.content, before.node);
  const schematic = installer?.build?.schematic;
  const has = (extensions.get(schematic ?? '') ?? []).map((it) => ({ name: it, version: '' }));
  const running = { version, schematic, extensions: has, platform, secureBoot };
  return { name, role, mode, address: address.address, running, live, pinned, stages: [] };
}

/** Only a warning, since etcd may have members that the file does not list. */
function downtimeWarnings({ content }: ClusterFile, reviews: readonly NodeReview[]): string[] {
  const controlPlanes = content.nodes.filter(({ role }) => role === 'controlplane').map(({ name }) => name);
  const reboots = reviews.some(({ name, effect }) => effect === 'reboot' && controlPlanes.includes(name));
  return reboots && controlPlanes.length <= 2 && !content.roll.allowDowntime
    ? [
        'With fewer than three control planes, the reboot of one stops the Kubernetes API. The plan will refuse that, unless roll.allowDowntime is true.',
      ]
    : [];
}

export function compare(sides: Sides): { nodes: NodeReview[]; problems: Problem[]; warnings: string[] } {
  const { base, head } = sides;
  const { content } = head.file;
  const [befores, afters] = [versionsIn(base, sides), versionsIn(head, sides)];
  const extensions = extensionsIn([head.file, ...(base ? [base.file] : [])]);
  const software = new Map<string, NodeSoftware>();
  for (const [name, after] of afters) {
    const before = befores.get(name);
    const own = base && before?.digest && after.digest && softwareOf(base.file, before, after, extensions);
    if (own) software.set(name, own);
  }
  const [oldestControlPlane] = [...software.values()]
    .flatMap((it) => (it.role === 'controlplane' ? [it.running.version] : []))
    .toSorted(compareReleases);
  const acknowledged = content.acknowledge ?? [];
  const context = {
    acknowledged,
    downgradeTo: content.roll.downgradeTo,
    oldestControlPlane,
    extensions,
    notNow: undefined,
  };
  const skew = skewProblem([...software.values()]);
  const problems = skew ? [skew] : [];
  const left: Parameters<typeof notesOn>[0][number][] = [];

  const nodes = content.nodes.flatMap(({ name, mode = 'auto', address }): NodeReview[] => {
    if (!base?.file.configKeys.has(name)) return [{ name, action: 'add', unjudged: [], changes: [] }];
    const [before, after, own] = [befores.get(name), afters.get(name), software.get(name)];
    if (!before || !after) return [];
    const secret = { live: before.secret, pinned: after.secret };
    const [gone, come] = [
      before.aside.filter((it) => !after.aside.some(({ text }) => text === it.text)),
      after.aside.filter((it) => !before.aside.some(({ text }) => text === it.text)),
    ];
    const review: NodeReview = {
      name,
      action: 'update',
      unjudged: [...new Set([...gone, ...come].map((it) => it.name ?? fieldName(it.field)))],
      changes: valueChanges(gone.flatMap(readable), come.flatMap(readable), secret),
    };
    const differs = before.digest && after.digest && before.digest !== after.digest;
    if (!differs) return review.unjudged.length > 0 ? [review] : [];
    const [live, pinned] = [before.documents(), after.documents()];
    const judged = judgeChange({
      node: { name, mode, address: address.address },
      live,
      pinned,
      talosVersion: own?.running.version,
      platform: platformOf(content, after.node).name,
      onMesh: content.mesh?.type === 'wireguard' && content.mesh.clusterTraffic,
      acknowledged,
    });
    problems.push(...judged.problems.map(problemMask(live, pinned, secret)));
    const changes = [...valueChanges(live, pinned, secret), ...review.changes];
    if (!own) return [{ ...review, changes, effect: judged.effect }];
    const verdict = judgeTalos(own, context);
    const talos = verdict.verdict === 'upgrade' ? verdict.move : undefined;
    if (verdict.verdict === 'leave') left.push({ node: own, note: verdict.note });
    const refusal =
      verdict.verdict === 'refuse'
        ? verdict.problem
        : !skew && nodeKubernetesProblem(own, talos?.to ?? own.running.version);
    if (refusal) problems.push(refusal);
    const [from, to] = [versionsOf(own.live.images)['kubelet'], versionsOf(own.pinned.images)['kubelet']];
    const kubernetes = from && to && from !== to ? { from, to } : undefined;
    return [{ ...review, changes, effect: talos ? 'reboot' : judged.effect, talos, kubernetes }];
  });
  const leaving = (base?.file.content.nodes ?? []).filter(({ name }) => !head.file.configKeys.has(name));
  return {
    nodes: [...nodes, ...leaving.map(({ name }): NodeReview => ({ name, action: 'leave', unjudged: [], changes: [] }))],
    problems,
    warnings: [...notesOn(left), ...downtimeWarnings(head.file, nodes)],
  };
}
