import { listOf } from '../domain/problems.js';
import { parseRebootInput } from '../domain/roll/request.js';
import { changeCluster } from './runs/change.js';
import { withTemporal } from './runs/temporal.js';
import type { Call } from './session/call.js';
import { requireApprover, words } from './session/confirm.js';
import type { Outcome } from './session/outcome.js';
import { loadSpec } from './session/target.js';
import { paint, warningLines } from './terminal/text.js';

export async function reboot(call: Call<{ node?: string[]; yes?: boolean; ignoreWindow?: boolean }>): Promise<Outcome> {
  const { node, yes = false, ignoreWindow } = call.options;
  const spec = await loadSpec(call, call.args[0]);
  const input = parseRebootInput({ spec, nodes: node && words(node) });
  requireApprover(call, yes);
  const result = await withTemporal(call, { worker: 'none' }, (temporal) =>
    changeCluster(call, temporal, 'rebootCluster', input, { spec, yes, ignoreWindow }),
  );
  const rebooted = result.nodes.flatMap(({ name, action }) => (action === 'rebooted' ? name : []));
  return { json: result, lines: [...warningLines(result.warnings), paint('green', `Rebooted ${listOf(rebooted)}.`)] };
}
