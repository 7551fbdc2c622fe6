import { readFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { parse } from 'yaml';

type Job = { if?: string; environment?: string };
const { jobs, ...shared } = parse(readFileSync('examples/ci/github.yaml', 'utf8')) as { jobs: Record<string, Job> };

test("a pull request's jobs have no secret and no runner of the team, and every secret is an environment's", () => {
  const afterMerge = Object.values(jobs).filter((job) => job.if === "github.event_name == 'push'");
  const forPullRequests = JSON.stringify([shared, Object.values(jobs).filter((job) => !afterMerge.includes(job))]);
  expect(forPullRequests).toContain('firstboot validate');
  expect(forPullRequests).not.toMatch(/secrets\.|self-hosted/);
  expect(afterMerge.map((job) => job.environment)).toEqual(['cluster-plan', 'cluster']);
});
