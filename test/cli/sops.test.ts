import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, jest, test } from '@jest/globals';
import { generateIdentity, identityToRecipient } from 'age-encryption';
import { harness } from '../support/harness.js';
import { sites } from './site.js';

jest.setTimeout(600_000);
const newSite = sites();
const { service } = harness(async () => ({}));

test("what sops decrypted is in no plan and no diff's history, also once its patch is gone", async () => {
  const key = await generateIdentity();
  const recipient = await identityToRecipient(key);
  const site = await newSite({ env: { ...service.env, SOPS_AGE_KEY: key } });
  const patch = (tenant: string | undefined, rack: string): void => {
    const path = join(site.cli.folder, 'tenant.sops.yaml');
    writeFileSync(path, `machine:\n  nodeLabels:\n    tenant: ${tenant}\n`);
    execFileSync('sops', ['encrypt', '--in-place', '--age', recipient, path], { env: process.env });
    site.fields.patches = [...(tenant ? ['tenant.sops.yaml'] : []), { machine: { nodeLabels: { rack } } }];
    site.save();
  };
  patch('hunter2old', 'a');
  await site.up();

  for (const tenant of ['hunter2new', undefined]) {
    patch(tenant, 'b');
    const { stdout, stderr } = await site.cli.run(['plan', '--diff', '--markdown']);
    expect(stdout).toContain('- machine.nodeLabels.tenant: (masked)\n');
    expect(stdout).toContain('- machine.nodeLabels.rack: a\n+ machine.nodeLabels.rack: b\n');
    expect(stdout + stderr).not.toContain('hunter2');
  }
  const results: unknown[] = [];
  const query = `WorkflowId STARTS_WITH 'diffCluster/${site.name}'`;
  for await (const { workflowId, runId } of service.client.workflow.list({ query }))
    results.push(await service.client.workflow.getHandle(workflowId, runId).result());
  expect(JSON.stringify(results)).toContain('nodeLabels.tenant');
  expect(JSON.stringify(results)).not.toContain('hunter2');
});
