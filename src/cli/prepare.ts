import { shellWord } from '../domain/shell-word.js';
import type { Call, Outcome } from './session/call.js';
import { preparedText, prepareFile } from './session/preparing.js';
import { loadClusterFile } from './session/target.js';

export async function prepare(call: Call): Promise<Outcome> {
  const file = await loadClusterFile(call.args[0]);
  const prepared = await prepareFile(call, file);
  const { spec, ...rest } = prepared;
  return {
    json: { cluster: spec.cluster, ...rest },
    lines: [preparedText(prepared), `See what would happen with: firstboot plan ${shellWord(file.path)}`],
  };
}
