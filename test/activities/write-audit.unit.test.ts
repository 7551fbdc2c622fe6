import { expect, test } from '@jest/globals';
import { type AuditInput, writeAudit } from '../../src/activities/records.js';
import { openStore } from '../../src/adapters/store/open.js';
import type { SecretStore } from '../../src/adapters/store/secret-store.js';
import type { Runs } from '../../src/adapters/temporal/runs.js';
import { auditKey, type AuditRecord } from '../../src/domain/audit.js';
import { ProblemError } from '../../src/domain/problems.js';
import { parseSpec } from '../../src/domain/spec/parse.js';
import { accessOf, secretPath } from '../../src/domain/spec/views.js';
import { scratchFolders } from '../support/folders.js';
import { directStep } from './direct-step.js';

const folder = scratchFolders();
const node = { name: 'cp1', role: 'controlplane', address: '192.0.2.1', configDigest: 'a'.repeat(64) };
const access = accessOf(parseSpec({ cluster: 'lab', nodes: [node] }));
const run = { cluster: 'lab', workflow: 'rollConfig', runId: 'run', startedAt: '2030-01-01T00:00:00.000Z' };
const path = secretPath(access, auditKey(run));

function write(store: SecretStore, outcome: AuditRecord['outcome'], starter?: string): Promise<void> {
  const input: AuditInput = {
    access,
    record: { formatVersion: 1, ...run, outcome, notes: {}, nodes: [] },
    origin: { workflowId: 'cluster/lab', runId: run.runId },
    budget: '2m',
  };
  const runs = { startedBy: () => Promise.resolve(starter) } as Partial<Runs> as Runs;
  return writeAudit(directStep(store, { runs }), input);
}

test('attempts that overlap, repeat or come late write each state of a record once', async () => {
  const store = openStore({ FIRSTBOOT_HOME: folder() });
  await Promise.all([write(store, 'running'), write(store, 'running')]);
  await Promise.all([write(store, 'succeeded', 'user@host'), write(store, 'succeeded', 'user@host')]);
  await write(store, 'running');
  await write(store, 'succeeded');
  expect(await store.read(path)).toMatchObject({
    version: 2,
    fields: { outcome: 'succeeded', startedBy: 'user@host' },
  });
});

test('a write whose reply is lost is not made again', async () => {
  const store = openStore({ FIRSTBOOT_HOME: folder() });
  const losing: Partial<SecretStore> = {
    read: (...args) => store.read(...args),
    async write(...args) {
      await store.write(...args);
      throw new ProblemError({ type: 'StoreUnavailable', message: 'No answer.', next: '' });
    },
  };
  await write(losing as SecretStore, 'failed');
  expect(await store.read(path)).toMatchObject({ version: 1, fields: { outcome: 'failed' } });
});
