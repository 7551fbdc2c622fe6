import { appliedRecord } from '../../adapters/store/catalog.js';
import type { TalosCredentials } from '../../adapters/talos/port.js';
import { shellWord } from '../../domain/shell-word.js';
import type { Spec } from '../../domain/spec/schema.js';
import { type Finding, nodeFinding } from '../../domain/verify/report.js';
import { withShortCalls } from '../cluster.js';
import { locate } from '../machine.js';
import type { ActivityContext } from '../runtime/context.js';

/** For verify: the machines that left without being erased, and run again. */
export async function findReturned(
  step: ActivityContext,
  spec: Spec,
  credentials: TalosCredentials,
): Promise<Finding[]> {
  const stored = await appliedRecord(step.store, spec).inspect();
  const departed = stored.state === 'present' ? (stored.value.departed ?? []) : [];
  // At a declared address it is that node's checks that find another machine.
  const missing = departed.filter((it) => !it.erased && !spec.nodes.some(({ address }) => address === it.address));
  const findings = missing.map(async (member) => {
    const { state } = await locate(withShortCalls({ ...step, spec, credentials: async () => credentials }), member);
    if (state !== 'running') return [];
    const word = spec.nodes.some(({ name }) => name === member.name) ? member.address : shellWord(member.name);
    const evidence =
      "left the cluster without being erased, and has come back with its old data and the cluster's keys";
    return [nodeFinding('fail', member, evidence, `Erase it, and only it, with: firstboot remove ${word}`)];
  });
  return (await Promise.all(findings)).flat();
}
