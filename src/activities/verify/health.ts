import type { TalosCredentials } from '../../adapters/talos/port.js';
import { toMs } from '../../domain/duration.js';
import { label } from '../../domain/problems.js';
import type { KubernetesNode } from '../../domain/readiness.js';
import type { Spec } from '../../domain/spec/schema.js';
import { controlPlanesOf, membersOf } from '../../domain/spec/views.js';
import { failed, type Finding, talosctlOn, unknown } from '../../domain/verify/report.js';
import { describeCheck, membersMentioned, runHealth } from '../health/talosctl.js';
import type { ActivityContext } from '../runtime/context.js';

/** Talos looks every 5 s, so a shorter run could end before its first answer. */
const LEAST_WAIT_MS = 6000;
/** Talos gives its verdict when the wait is over, and that must still be in time. */
const VERDICT_MS = 5000;
const MOST_TRIES = 2;

/** `talosctl health`, through a second control plane if the first gives no verdict. */
export async function checkTalosHealth(
  step: ActivityContext,
  spec: Spec,
  credentials: TalosCredentials,
  deadline: number,
  nodes: readonly KubernetesNode[] = [],
): Promise<Finding[]> {
  const members = membersOf(spec);
  let finding = unknown('No time was left for talosctl health.', 'Run again: firstboot verify');
  for (const through of controlPlanesOf(spec).slice(0, MOST_TRIES)) {
    const left = deadline - step.now() - VERDICT_MS;
    if (left < LEAST_WAIT_MS) break;
    const waitMs = Math.min(left, Math.max(LEAST_WAIT_MS, toMs(spec.timeouts.health)));
    const result = await runHealth(step, spec, credentials, { through, members, nodes, waitMs });
    if (result.verdict === 'healthy') return [];
    const next = `See: ${talosctlOn('health', through)}`;
    if (result.verdict === 'unhealthy') {
      const [first] = membersMentioned(result, members);
      return [
        {
          ...failed(`talosctl health is still waiting for ${describeCheck(result, members)}.`, next),
          ...(first && { node: first.name }),
        },
      ];
    }
    finding = unknown(`talosctl health through ${label(through)} gave no verdict: ${result.reason}.`, next);
  }
  return [finding];
}
