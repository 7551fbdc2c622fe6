import { FIX_CONFIG } from '../../domain/preflight/configs.js';
import { nodeProblem, ProblemError } from '../../domain/problems.js';
import { judgeChange, type Judgement } from '../../domain/roll/change.js';
import type { SpecNode } from '../../domain/spec/schema.js';
import { documentsOf, type Sight } from './sight.js';

/** Judges the step from the config that a node runs to the pinned text. */
export function judge(node: SpecNode, seen: Sight, pinnedText: string, onMesh: boolean): Judgement {
  const [live, pinned] = [documentsOf(seen.activeText), documentsOf(pinnedText)];
  if (!pinned) throw new ProblemError(nodeProblem('InvalidConfig', node, 'has a config that is not YAML', FIX_CONFIG));
  if (!live) {
    const evidence = 'runs a config that firstboot cannot parse, so the change cannot be checked';
    throw new ProblemError(
      nodeProblem('ConfigDrift', node, evidence, 'Correct it with talosctl edit machineconfig, then start again.'),
    );
  }
  return judgeChange({ node, live, pinned, talosVersion: seen.talosVersion, onMesh });
}
