import { ProblemError } from '../../domain/problems.js';
import { type RollRecord, rollRecordKey, rollRecordSchema } from '../../domain/roll/record.js';
import { type NodeRef, secretPath, type ClusterAccess } from '../../domain/spec/views.js';
import { pathText } from '../store/secrets.js';
import type { Step } from '../runtime/step.js';

export interface StoredRecord {
  record: RollRecord | undefined;
  version: number;
}

export async function readRecord(step: Step, access: ClusterAccess, node: NodeRef): Promise<StoredRecord> {
  const key = rollRecordKey(node);
  const read = await step.store.read(secretPath(access, key));
  // Deleting a record is how an operator makes a roll forget a node.
  if (read.state !== 'present') return { record: undefined, version: read.state === 'absent' ? 0 : read.version };
  const parsed = rollRecordSchema.safeParse(read.fields);
  if (parsed.success) return { record: parsed.data, version: read.version };
  throw new ProblemError({
    type: 'StoreMisconfigured',
    node: node.name,
    message: `${pathText(access, key)} is not a roll record that this firstboot can read. It was left as it is.`,
    next: `Use the firstboot that wrote it, or check ${node.name} by hand and delete the key. Then start again.`,
  });
}

/** False if another attempt has written since `stored` was read. The loser sends nothing, and looks afresh. */
export async function writeRecord(
  step: Step,
  access: ClusterAccess,
  node: NodeRef,
  stored: StoredRecord,
  record: RollRecord,
): Promise<boolean> {
  const write = await step.store.write(secretPath(access, rollRecordKey(node)), record, stored.version);
  if (write.state === 'written') Object.assign(stored, { record, version: write.version });
  return write.state === 'written';
}
