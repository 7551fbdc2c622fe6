// The steps of examples/ci after a merge, each job in a checkout of its own that has no lock file.
import { existsSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, jest, test } from '@jest/globals';
import { parse } from 'yaml';
import { type Site, sites } from '../cli/site.js';
import { harness } from '../support/harness.js';
import { CLI } from '../support/worker.js';

jest.setTimeout(600_000);
const newSite = sites();
const { service } = harness(async () => ({}));
const { jobs } = parse(readFileSync('examples/ci/github.yaml', 'utf8')) as {
  jobs: Record<string, { steps: { run?: string }[] }>;
};

async function job(name: string, { cli, yaml }: Site, artifact?: string) {
  const cwd = mkdtempSync(join(cli.root, 'checkout-'));
  const read = (file: string): string | undefined =>
    existsSync(join(cwd, file)) ? readFileSync(join(cwd, file), 'utf8') : undefined;
  writeFileSync(join(cwd, 'cluster.yaml'), yaml);
  if (artifact) writeFileSync(join(cwd, 'plan.json'), artifact);
  const steps = jobs[name]!.steps.flatMap(({ run }) => (run?.includes('firstboot') ? [run] : []));
  const script = steps.join('\n').replaceAll('npx --no -- firstboot', `node ${CLI}`);
  const env = { CI: 'true', GITHUB_STEP_SUMMARY: 'summary', GITHUB_OUTPUT: 'output' };
  const { code, stderr } = await cli.spawn('bash', ['-ec', script], { cwd, env }).ended;
  return { code, stderr, summary: read('summary'), output: read('output'), artifact: read('plan.json') };
}

test('a merge is planned and applied, one with no change applies nothing, and one with a problem fails', async () => {
  const site = await newSite({ env: service.env, file: { backup: false } });
  for (const rack of ['a', 'b']) {
    site.fields['patches'] = [{ machine: { nodeLabels: { rack } } }];
    const plan = await job('plan', site);
    expect(plan).toMatchObject({ code: 0, output: 'changes=true\n', summary: expect.stringContaining('cp1') });
    expect(await job('apply', site, plan.artifact)).toMatchObject({ code: 0 });
  }
  expect(site.sim.journal.acceptedApplies).toHaveLength(2);
  // The upload fails where there is no file.
  expect(await job('plan', site)).toMatchObject({ code: 0, output: undefined, artifact: expect.any(String) });

  site.fields['talosVersion'] = 'v1.12.7';
  expect(await job('plan', site)).toMatchObject({
    code: 1,
    output: undefined,
    summary: expect.stringContaining('allowDowntime'),
  });
});
