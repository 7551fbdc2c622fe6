import { writeFile } from 'node:fs/promises';
import { mapBounded } from '../adapters/each.js';
import { errorCode } from '../adapters/error-code.js';
import { auditRecord } from '../adapters/store/catalog.js';
import { AUDIT_FOLDER, type AuditRecord } from '../domain/audit.js';
import { formatDuration } from '../domain/duration.js';
import { listOf } from '../domain/problems.js';
import { secretPath } from '../domain/spec/views.js';
import { type Call, UsageError } from './session/call.js';
import { EXIT, type Outcome } from './session/outcome.js';
import { useStore } from './session/store.js';
import { type ClusterAccess, loadCluster } from './session/target.js';
import { type Colour, count, jsonText, paint, type Span, table } from './terminal/text.js';

const READS_AT_ONCE = 8;
const COLOURS: Record<AuditRecord['outcome'], Colour> = {
  running: 'cyan',
  succeeded: 'green',
  failed: 'red',
  cancelled: 'yellow',
};

function details({ nodes, notes, failure }: AuditRecord): string {
  const actions = new Set(
    nodes.map(({ action }) => action).filter((action) => !['untouched', 'unchanged'].includes(action)),
  );
  const did = [...actions].map(
    (action) =>
      `${action} ${listOf(
        nodes.filter((node) => node.action === action).map(({ name }) => name),
        5,
      )}`,
  );
  return [
    ...(failure ? [failure.type] : []),
    ...did,
    ...Object.entries(notes).map(([name, text]) => `${name}: ${text}`),
  ].join('; ');
}

function row(record: AuditRecord): Span[] {
  const { startedAt, endedAt, workflow, outcome, startedBy } = record;
  const took = endedAt ? formatDuration(Date.parse(endedAt) - Date.parse(startedAt)) : '';
  return [
    startedAt.replace(/\.\d+Z$/, 'Z'),
    workflow,
    paint(COLOURS[outcome], outcome),
    took,
    startedBy,
    details(record),
  ];
}

/** For a name alone: where this folder's file keeps that cluster, else the default place. */
async function placeOf(cluster: string): Promise<ClusterAccess['store']> {
  const here = await loadCluster(undefined).catch(() => undefined);
  return here?.access && here.cluster === cluster ? here.access.store : { mount: 'secret', prefix: `talos/${cluster}` };
}

async function exportTo(path: string, document: unknown): Promise<void> {
  await writeFile(path, `${jsonText(document)}\n`, { flag: 'wx' }).catch((error: unknown) => {
    const code = errorCode(error);
    throw new UsageError(
      code === 'EEXIST' ? `${path} exists, and was left as it is.` : `${path} cannot be written (${code}).`,
      'Name a new file in a folder that you can write.',
    );
  });
}

export async function history(call: Call<{ limit?: string; output?: string }>): Promise<Outcome> {
  const { limit, output } = call.options;
  if (limit !== undefined && !/^[1-9]\d*$/.test(limit.trim()))
    throw new UsageError('--limit takes a whole number above zero.', 'For example: --limit 10');
  const { cluster, access } = await loadCluster(call.args[0]);
  const place = { store: access?.store ?? (await placeOf(cluster)) };
  const store = useStore(call);
  const folder = secretPath(place, AUDIT_FOLDER);
  const keys = (await store.list(folder)).filter((name) => !name.endsWith('/')).slice(-Number(limit ?? Infinity));
  const found = await mapBounded(keys, READS_AT_ONCE, async (key) => {
    const read = await auditRecord(store, place, `${AUDIT_FOLDER}/${key}`).inspect();
    return read.state === 'present' ? read.value : undefined;
  });
  const records = found.filter((record) => record !== undefined);
  const unreadable = keys.filter((_, at) => !found[at]);
  const where = `${folder.mount}/${folder.key} in ${store.location}`;
  if (unreadable.length > 0)
    call.out.warn(`Deleted, damaged or of a newer format, under ${where}: ${listOf(unreadable)}`);

  const json = { cluster, records, unreadable };
  const code = unreadable.length > 0 ? EXIT.findings : EXIT.done;
  if (output !== undefined) {
    await exportTo(output, json);
    return { code, json, lines: [`Wrote ${count(records.length, 'record')} to ${output}.`] };
  }
  if (records.length === 0) return { code, json, lines: [`There is no record of a run under ${where}.`] };
  return { code, json, lines: table(['STARTED', 'WORKFLOW', 'OUTCOME', 'TOOK', 'BY', 'WHAT'], records.map(row)) };
}
