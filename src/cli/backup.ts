import { parseBackupQuery } from '../domain/backup/query.js';
import { runWorkflow } from './runs/follow.js';
import { withTemporal } from './runs/temporal.js';
import type { Call } from './session/call.js';
import type { Outcome } from './session/outcome.js';
import { loadSpec } from './session/target.js';
import { backupListLines, describeBackup } from './terminal/backup-view.js';
import { count, jsonText } from './terminal/text.js';

export async function backup(call: Call): Promise<Outcome> {
  const spec = await loadSpec(call, call.args[0]);
  const result = await withTemporal(call, { worker: 'read-only' }, (temporal) =>
    runWorkflow(call, temporal, 'backupCluster', spec),
  );
  call.out.warn(...(result.warnings ?? []));
  const pruned = result.pruned.length > 0 ? [`Removed ${count(result.pruned.length, 'old backup')}.`] : [];
  return {
    json: result,
    lines: [`Stored ${result.backup.id} in ${result.location}: ${describeBackup(result.backup)}.`, ...pruned],
  };
}

export async function backups(call: Call<{ check?: boolean; spec?: boolean; snapshot?: string }>): Promise<Outcome> {
  const { check, spec: ofItsTime, snapshot } = call.options;
  const choice = snapshot ?? 'latest';
  const checks = check || (snapshot !== undefined && !ofItsTime);
  const query = parseBackupQuery({ ...(checks && { check: choice }), ...(ofItsTime && { spec: choice }) });
  const spec = await loadSpec(call, call.args[0]);
  const list = await withTemporal(call, { worker: 'read-only' }, (temporal) =>
    runWorkflow(call, temporal, 'listBackups', spec, query),
  );
  return ofItsTime
    ? { json: list.spec, raw: `${jsonText(list.spec)}\n` }
    : { json: list, lines: backupListLines(list) };
}
