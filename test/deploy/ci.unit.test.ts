import { readFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { parse } from 'yaml';

type Job = { if?: string; environment?: string };
const { jobs, ...shared } = parse(readFileSync('examples/ci/github.yaml', 'utf8')) as { jobs: Record<string, Job> };

test("a pull request's jobs have no secret and no runner of the team, and every secret is an environment's", () => {
  const afterMerge = Object.values(jobs).filter((job) => job.if?.startsWith("github.event_name == 'push'"));
  const forPullRequests = JSON.stringify([shared, Object.values(jobs).filter((job) => !afterMerge.includes(job))]);
  expect(forPullRequests).toContain('firstboot diff');
  expect(forPullRequests).not.toMatch(/secrets\.|self-hosted/);
  expect(afterMerge.map((job) => job.environment)).toEqual(['cluster-plan', 'cluster']);
});

test('the Renovate preset finds both versions, however they are written, and no other', () => {
  const { customManagers } = JSON.parse(readFileSync('examples/ci/renovate.json', 'utf8')) as {
    customManagers: { matchStrings: [string] }[];
  };
  const text = `talosVersion: "v1.12.6" # pinned\r\n# talosVersion: v1.11.0\nkubernetesVersion: 1.34.3\n`;
  const found = customManagers.flatMap(({ matchStrings }) => [...text.matchAll(new RegExp(matchStrings[0], 'g'))]);
  expect(found.map(({ groups }) => groups?.['currentValue'])).toEqual(['1.12.6', '1.34.3']);
});
