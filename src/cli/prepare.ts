import { existsSync } from 'node:fs';
import { lockPathOf } from '../cluster-file/lock.js';
import type { ClusterFile } from '../cluster-file/read.js';
import { same } from '../domain/config/diff.js';
import { listOf } from '../domain/problems.js';
import { shellWord } from '../domain/shell-word.js';
import type { Spec } from '../domain/spec/schema.js';
import { commitSpec, requirePins } from '../prepare/prepare.js';
import type { Call } from './session/call.js';
import { EXIT, type Outcome } from './session/outcome.js';
import { draftFile, preparedText, prepareFile } from './session/preparing.js';
import { useStore } from './session/store.js';
import { loadClusterFile, readSource } from './session/target.js';
import { paint } from './terminal/text.js';

/** The nodes and the fields in which a lock file is behind. */
function differences(lock: Spec, spec: Spec): string[] {
  const parts = ({ nodes, ...fields }: Spec): Map<string, unknown> =>
    new Map(
      JSON.parse(JSON.stringify([...nodes.map((node) => [`node ${node.name}`, node]), ...Object.entries(fields)])) as [
        string,
        unknown,
      ][],
    );
  const [before, after] = [parts(lock), parts(spec)];
  const names = [...new Set([...after.keys(), ...before.keys()])].filter(
    (name) => !same(before.get(name) ?? null, after.get(name) ?? null),
  );
  return names.length > 0 ? names : ['the order of the nodes'];
}

async function check(call: Call, file: ClusterFile): Promise<Outcome> {
  const lockPath = lockPathOf(file.path);
  const draft = existsSync(lockPath) ? await draftFile(call, file) : undefined;
  const json = { cluster: file.access.cluster, lockPath, current: draft?.lockCurrent ?? false };
  if (json.current) return { json: { ...json, differences: [] }, lines: [paint('green', `${lockPath} is current.`)] };
  const found = draft?.lock ? differences(draft.lock, draft.spec) : [];
  const why = !draft
    ? 'does not exist'
    : draft.lock
      ? `is out of date in: ${listOf(found)}`
      : 'cannot be read as a lock file';
  return {
    code: EXIT.findings,
    json: { ...json, differences: found },
    lines: [`${lockPath} ${why}.`, `Write it with: firstboot prepare ${shellWord(file.path)}`],
  };
}

async function recordSpec(call: Call, spec: Spec, path: string): Promise<Outcome> {
  const store = useStore(call);
  await requirePins(store, spec);
  call.out.warn(...(await commitSpec(store, spec)));
  return {
    json: { cluster: spec.cluster, spec: path },
    lines: [
      `Prepared ${spec.cluster}: its pins are in the store, and the service may now run ${path}.`,
      `See what would happen with: firstboot plan ${shellWord(path)}`,
    ],
  };
}

export async function prepare(call: Call<{ check?: boolean }>): Promise<Outcome> {
  if (call.options.check) return check(call, await loadClusterFile(call.args[0]));
  const source = await readSource(call.args[0]);
  if (source.kind === 'lock') return recordSpec(call, source.spec, source.path);
  const { file } = source;
  const prepared = await prepareFile(call, file);
  const { spec, ...rest } = prepared;
  return {
    json: { cluster: spec.cluster, ...rest },
    lines: [preparedText(prepared), `See what would happen with: firstboot plan ${shellWord(file.path)}`],
  };
}
