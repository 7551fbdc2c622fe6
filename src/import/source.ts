// Which tool's files a path names.
import { basename, dirname } from 'node:path';
import { factsOf } from '../domain/config/facts.js';
import { listAt } from '../domain/config/tree.js';
import { ProblemError, throwIfAny } from '../domain/problems.js';
import { clusterNameSchema } from '../domain/spec/fields.js';
import { documentsAt, inventoriesIn, isFile, isFolder, readInventory, refusal } from './files.js';
import type { Inventory, SourceKind, SourceOptions } from './inventory.js';
import { readTalhelper } from './talhelper.js';
import { isTalmProject, readTalm } from './talm.js';
import { readTalosctl } from './talosctl.js';
import { readTopf } from './topf.js';

const WHAT_TO_NAME = 'Name a talconfig.yaml, a topf.yaml, or the folder of talm or talosctl gen config.';

function refuseOptions(kind: SourceKind, options: SourceOptions): void {
  const misplaced: [flag: string, given: unknown, kinds: SourceKind[]][] = [
    ['--controlplane', options.controlPlanes?.length, ['talosctl']],
    ['--worker', options.workers?.length, ['talosctl']],
    ['--env-file', options.envFiles?.length, ['talhelper']],
    ['--rendered', options.rendered, ['talhelper', 'topf', 'talm']],
  ];
  const absent = options.secrets !== undefined && !isFile(options.secrets);
  throwIfAny([
    ...misplaced
      .filter(([, given, kinds]) => given && !kinds.includes(kind))
      .map(([flag, , kinds]) =>
        refusal(`${flag} is for the files of ${kinds.join(' or ')}, and these are ${kind}'s.`, 'Leave it out.'),
      ),
    ...(absent ? [refusal('--secrets names no file.', 'Check the path.')] : []),
  ]);
}

export async function readSource(source: string, options: SourceOptions): Promise<Inventory> {
  if (isFolder(source)) {
    const [only, second] = inventoriesIn(source);
    if (second) throw new ProblemError(refusal(`Both ${only} and ${second} exist.`, 'Name the one that is in use.'));
    if (only) return readSource(only, options);
    const kind = isTalmProject(source) ? 'talm' : 'talosctl';
    refuseOptions(kind, options);
    return kind === 'talm' ? readTalm(source, options) : readTalosctl(source, options);
  }
  const documents = /^(talconfig|topf)\./.test(basename(source)) ? '' : await documentsAt(source);
  if (typeof documents !== 'string' && factsOf(documents).machineCa) {
    refuseOptions('talosctl', options);
    return readTalosctl(dirname(source), options);
  }
  const file = await readInventory(source);
  const has = (key: string): boolean =>
    [file.content, ...listAt(file.content, 'nodes')].some((it) => Object.hasOwn(Object(it), key));
  const kind =
    has('clusterEndpoint') || has('host')
      ? 'topf'
      : has('ipAddress') || has('hostname') || has('clusterName')
        ? 'talhelper'
        : undefined;
  if (!kind) throw new ProblemError(refusal(`${source} is not a file of talhelper or topf.`, WHAT_TO_NAME));
  refuseOptions(kind, options);
  return kind === 'topf' ? readTopf(file, options) : readTalhelper(file, options);
}

/** Talos takes any text as a cluster's name, where firstboot's goes into ids and store paths. */
export function nameOf(inventory: Inventory, given: string | undefined): string {
  const plain = inventory.cluster
    .normalize('NFKD')
    .replace(/\p{M}/gu, '')
    .replace(/[^\w.-]+/g, '-')
    .replace(/^[._-]+|-+$/g, '');
  const name = clusterNameSchema.safeParse(given ?? plain.slice(0, 63));
  if (name.success) return name.data;
  throw new ProblemError(
    refusal(`The cluster's name ${name.error.issues[0]?.message}.`, 'Give one with: --cluster NAME'),
  );
}
