import { existsSync, statSync } from 'node:fs';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { checkOut } from '../adapters/git.js';
import { findClusterFiles } from '../cluster-file/find.js';
import { type ClusterFile, readClusterFile } from '../cluster-file/read.js';
import { ProblemError } from '../domain/problems.js';
import { type Review, review } from '../prepare/review/review.js';
import { type Call, UsageError } from './session/call.js';
import { EXIT, type Outcome } from './session/outcome.js';
import { rendering } from './session/preparing.js';
import { holdsCluster, loadClusterFile } from './session/target.js';
import { reviewLines, reviewMarkdown } from './terminal/review-view.js';

interface Options {
  base?: string;
  markdown?: boolean;
}

const NO_BASE = {
  'no git': ['git is not on PATH', 'Install git, or name a file.'],
  'no repository': ['this cluster is in no git repository that git can read', 'Name the earlier cluster.yaml.'],
  'no commit': ['the repository has no such commit', 'Fetch it first. In CI, check out with fetch-depth: 0.'],
  failed: ['git could not check it out', 'See why with: git archive <ref> > /dev/null'],
} as const;

/** The cluster's file in a commit, also where it has been moved since. `root` is where that commit is laid out. */
async function pathInCommit(
  call: Call,
  file: ClusterFile,
  ref: string,
): Promise<{ path: string | undefined; root: string }> {
  const scratch = await mkdtemp(join(tmpdir(), 'firstboot-base-'));
  call.defer(() => rm(scratch, { recursive: true, force: true }));
  const checkout = await checkOut(ref, file.folder, scratch, call.signal);
  if (!checkout.found) {
    const [why, next] = NO_BASE[checkout.why];
    throw new UsageError(`--base ${ref} is no file, and ${why}.`, next);
  }
  const { folder, root } = checkout;
  const twin = join(folder, basename(file.path));
  if (existsSync(twin)) return { path: twin, root };
  const moved = await findClusterFiles(file.access.cluster, [basename(file.path), 'cluster.yaml', 'cluster.yml'], root);
  return { path: moved.length === 1 ? moved[0] : undefined, root };
}

export async function diff(call: Call<Options>): Promise<Outcome> {
  const { base, markdown } = call.options;
  if (markdown && call.out.json) throw new UsageError('--markdown and --json do not go together.', 'Give one of them.');
  if (!base?.trim())
    throw new UsageError('--base is required.', 'Name a git ref or a file, as in: firstboot diff --base origin/main');
  const file = await loadClusterFile(call.args[0]);
  const isFile = existsSync(base) && (holdsCluster(base) || !statSync(base).isDirectory());
  const { path, root } = isFile ? { path: base, root: undefined } : await pathInCommit(call, file, base);

  // An edit may be what mends the file, so a base that is broken does not stop its review.
  let broken: string | undefined;
  const earlier = await (
    path === undefined ? undefined : isFile ? loadClusterFile(path) : readClusterFile(path)
  )?.catch((error: unknown) => {
    if (!(error instanceof ProblemError)) throw error;
    broken = `The base cannot be read, so nothing was compared: ${error.problems[0]?.message}`;
    return undefined;
  });
  const whole = await rendering(call, file, (request) => review(request, earlier));
  const unread = [...(broken ? [broken] : []), ...whole.unread].map((it) =>
    root ? it.replaceAll(`${root}/`, `${base}:`) : it,
  );
  const found: Review = { ...whole, unread, ...(broken && { nodes: [], complete: false }) };
  const hasFindings = found.nodes.length + found.settings.length + found.problems.length > 0 || !found.complete;
  const code = hasFindings ? EXIT.findings : EXIT.done;
  return markdown
    ? { code, json: found, raw: reviewMarkdown(found) }
    : { code, json: found, lines: reviewLines(found) };
}
