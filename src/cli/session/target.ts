// Which cluster a command is about. Nothing here writes to the store.
import { existsSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { readAppliedSpec } from '../../adapters/store/prepared.js';
import { findClusterFiles } from '../../cluster-file/find.js';
import { kindOfFile, lockPathOf, readSpecFile } from '../../cluster-file/lock.js';
import { type ClusterFile, readClusterFile } from '../../cluster-file/read.js';
import { readSavedPlan, type SavedPlan } from '../../cluster-file/saved-plan.js';
import { nearest } from '../../cluster-file/spelling.js';
import { listOf, ProblemError } from '../../domain/problems.js';
import { shellWord } from '../../domain/shell-word.js';
import { clusterNameSchema } from '../../domain/spec/fields.js';
import type { Spec } from '../../domain/spec/schema.js';
import { type Session, UsageError } from './call.js';
import { useStore } from './store.js';

const DEFAULT_FILES = ['cluster.yaml', 'cluster.yml', 'cluster.lock.json'];

export type Source =
  { kind: 'cluster'; path: string; file: ClusterFile } | { kind: 'lock'; path: string; spec: Spec; saved?: SavedPlan };
export type ClusterAccess = ClusterFile['access'];

function isFolder(path: string): boolean {
  return existsSync(path) && statSync(path).isDirectory();
}

function fileIn(folder: string): string {
  const found = DEFAULT_FILES.map((name) => join(folder, name)).find((path) => existsSync(path));
  if (found) return found;
  throw new ProblemError({
    type: 'InvalidSpec',
    message: `There is no cluster.yaml or cluster.lock.json in ${folder === '.' ? 'this folder' : folder}.`,
    next: 'Name the file, or write one with: firstboot init',
  });
}

function nameIn(given: string): string | undefined {
  const isPath = /\/|\.(ya?ml|json)$/i.test(given) || given.startsWith('.');
  return isPath ? undefined : clusterNameSchema.safeParse(given).data;
}

/** Some commands take a cluster's name, so people give it to the others too. */
async function sourceNamed(name: string): Promise<Source> {
  const paths = await findClusterFiles(name, DEFAULT_FILES);
  if (paths.length === 1) return readSource(paths[0]);
  throw new ProblemError({
    type: 'InvalidSpec',
    message:
      paths.length > 1
        ? `Several files describe a cluster named ${name}: ${listOf(paths)}.`
        : `There is no file ${name}, and neither this folder nor its repository describes a cluster of that name.`,
    next: `Name its cluster.yaml or lock file${paths.length > 1 ? '.' : ', or write one with: firstboot init'}`,
  });
}

export function holdsCluster(folder: string): boolean {
  return isFolder(folder) && DEFAULT_FILES.some((name) => existsSync(join(folder, name)));
}

/** A word that names no file, and no folder with a cluster in it. */
function bareName(given: string): string | undefined {
  return (isFolder(given) ? holdsCluster(given) : existsSync(given)) ? undefined : nameIn(given);
}

/** Reads the given file, or the one in the given or current folder. */
export async function readSource(given = '.'): Promise<Source> {
  if (given.trim() === '') throw new UsageError("The file's name is empty.", 'Name one, or leave the argument out.');
  const name = bareName(given);
  if (name !== undefined) return sourceNamed(name);
  const path = isFolder(given) ? fileIn(given) : given;
  const kind = await kindOfFile(path);
  const saved = kind === 'plan' ? await readSavedPlan(path) : undefined;
  if (saved) return { kind: 'lock', path, spec: saved.spec, saved };
  if (kind === 'lock') return { kind: 'lock', path, spec: await readSpecFile(path) };
  return { kind: 'cluster', path, file: await readClusterFile(path) };
}

/** For a command that renders, which a lock file does not allow. */
export async function loadClusterFile(given: string | undefined): Promise<ClusterFile> {
  const source = await readSource(given);
  if (source.kind === 'cluster') return source.file;
  throw new UsageError(
    `${source.path} is a ${source.saved ? 'saved plan' : 'lock file'}, and this command needs its source.`,
    'Name the cluster.yaml.',
  );
}

export function accessOfSource(source: Source): ClusterAccess {
  return source.kind === 'lock' ? source.spec : source.file.access;
}

/** The path of the lock file beside a cluster.yaml. */
export function requireLockFile({ path }: Source): string {
  const lockPath = lockPathOf(path);
  if (existsSync(lockPath)) return lockPath;
  const next = `Run: firstboot prepare ${shellWord(path)}`;
  throw new ProblemError({ type: 'InvalidSpec', message: `${path} has no lock file beside it yet.`, next });
}

async function appliedSpecOf(session: Session, access: ClusterAccess): Promise<Spec | undefined> {
  try {
    return await readAppliedSpec(useStore(session), access);
  } catch (error) {
    if (error instanceof ProblemError) return undefined;
    throw error;
  }
}

/** The pinned spec: a lock file, or the one beside a cluster.yaml. A repository that keeps none has the applied one. */
export async function specOfSource(session: Session, source: Source, { takesTurns = false } = {}): Promise<Spec> {
  if (source.kind === 'lock') return source.spec;
  const { out } = session;
  const applied = existsSync(lockPathOf(source.path)) ? undefined : await appliedSpecOf(session, source.file.access);
  const lockPath = applied ? 'the applied spec' : requireLockFile(source);
  const next = `Run: firstboot prepare ${shellWord(source.path)}`;
  const spec = applied ?? (await readSpecFile(lockPath));
  const { access, content } = source.file;
  if (spec.cluster !== access.cluster) {
    const message = `${lockPath} is of the cluster ${spec.cluster}, and ${source.path} is of ${access.cluster}.`;
    throw new ProblemError({ type: 'InvalidSpec', message, next: 'Give each cluster a folder of its own.' });
  }
  const declared = content.nodes.map(({ name, role, address }) => [name, role, address.address]);
  if (JSON.stringify(declared) !== JSON.stringify(spec.nodes.map(({ name, role, address }) => [name, role, address]))) {
    out.warn(`${source.path} has other nodes than ${lockPath}, which is what this command uses. ${next}`);
  }
  for (const block of ['backup', 'roll'] as const) {
    if (JSON.stringify(content[block]) === JSON.stringify(spec[block])) continue;
    const message = `${source.path} has another ${block} block than ${lockPath}, which is what this command uses.`;
    // A node must not go down past a gate or a window that the file has.
    if (takesTurns && block === 'roll') throw new ProblemError({ type: 'InvalidSpec', message, next });
    out.warn(`${message} ${next}`);
  }
  return spec;
}

export async function loadSpec(session: Session, given: string | undefined): Promise<Spec> {
  return specOfSource(session, await readSource(given));
}

/** The cluster that a name or a file stands for. A name alone says nothing of its place in the store. */
export async function loadCluster(given: string | undefined): Promise<{ cluster: string; access?: ClusterAccess }> {
  const name = given === undefined ? undefined : bareName(given);
  if (name !== undefined) return { cluster: name };
  const source = await readSource(given);
  const access = accessOfSource(source);
  return { cluster: access.cluster, access };
}

export function nodeNamed<Node extends { name: string }>(
  nodes: readonly Node[],
  name: string | undefined,
  path: string,
): Node {
  const node = nodes.find((it) => it.name === name);
  if (node) return node;
  const names = nodes.map((it) => it.name);
  const meant = nearest(name ?? '', names);
  throw new UsageError(`${path} has no node ${name}.`, meant ? `Did you mean ${meant}?` : `It has ${listOf(names)}.`);
}
