import { label } from '../domain/problems.js';
import { toMs } from '../domain/duration.js';
import type { NodeJob } from '../domain/provision.js';
import { withAccess } from '../domain/spec/views.js';
import { activity } from './run/activity.js';
import { withRun } from './run/run.js';

/** Gives one machine its config if it is in maintenance mode, and waits until it runs that config from its disk. */
export function provisionNode(input: NodeJob): Promise<'applied' | 'unchanged'> {
  const { reportTo, ...job } = withAccess(input);
  return withRun(async (run) => {
    const { access, node, install } = job;
    // The whole cluster waits on its control planes, so a dead worker is noticed as quickly for them at any size.
    const crowd = node.role === 'worker' ? job.peers : undefined;
    const watch = { ...reportTo, subject: { node: node.name } };
    run.show(access.cluster, [node]);

    run.node(node.name, 'applying', 'it to take its config');
    const applying = {
      summary: `Apply the config to ${label(node)}${install?.disk ? `, erasing ${install.disk}` : ''}`,
      budget: access.timeouts.reach,
      crowd,
    };
    if (install && job.inOneStep) {
      const budget = `${toMs(access.timeouts.reach) + toMs(access.timeouts.converge)}ms`;
      const summary = `${applying.summary}, and wait for it to run that`;
      const action = await activity('installNode', { ...job, install }, { summary, budget, crowd }, watch);
      run.node(node.name, 'converged');
      return action;
    }
    const applied = install && (await activity('applyConfig', { access, node, install }, applying, watch));

    run.node(node.name, 'converging', `it to run its pinned config; ${reportTo.workflowId} shows the latest reason`);
    const boot = applied?.action === 'applied' && {
      certFingerprint: applied.certFingerprint,
      certIssuer: applied.certIssuer,
    };
    const converging = {
      summary: `Wait for ${label(node)} to run its pinned config`,
      budget: access.timeouts.converge,
      crowd,
    };
    await activity('awaitConvergence', { ...job, ...boot }, converging, watch);

    run.node(node.name, 'converged');
    return applied?.action ?? 'unchanged';
  });
}
