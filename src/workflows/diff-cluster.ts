import type { ClusterDiff } from '../domain/diff/values.js';
import { parseSpec } from '../domain/spec/parse.js';
import type { SpecInput } from '../domain/spec/schema.js';
import { withRun } from './run/run.js';

/** The old and new values of each configured node's config, with secrets masked. It changes nothing. */
export function diffCluster(input: SpecInput, only?: string[]): Promise<ClusterDiff> {
  return withRun(async (run) => {
    const spec = parseSpec(input);
    await run.open(spec.cluster);
    const nodes = spec.nodes.map(({ name }) => name).filter((name) => !Array.isArray(only) || only.includes(name));
    return run.step(
      'diffNodes',
      { spec, nodes },
      {
        summary: "Compare each node's values with its pin",
        waitingFor: 'the live config of each node',
        budget: spec.timeouts.reach,
      },
    );
  });
}
