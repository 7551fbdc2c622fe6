import type { Findings } from '../../src/domain/plan/survey.js';

/** What a planner goes by, where nothing is amiss but what a test says. */
export function findingsOf(given: Pick<Findings, 'spec' | 'plan'> & Partial<Findings>): Findings {
  return {
    held: [],
    problems: [],
    identity: given.plan.identity,
    facts: undefined,
    configs: { nodes: [], problems: [] },
    ledger: { state: 'absent', version: 0 },
    ledgerProblems: [],
    kubeconfigStored: true,
    applied: undefined,
    machines: new Map(),
    kubernetes: { state: 'unknown', reason: 'it was not asked' },
    endpoints: [],
    extensions: new Map(),
    cni: undefined,
    schedules: [],
    manifestsDue: false,
    matchDisk: () => [],
    now: 0,
    found: new Map(),
    members: given.applied?.members ?? [],
    etcd: [],
    nodeProblems: [],
    bootstrapProblems: [],
    ...given,
  };
}
