// An older talosctl cannot validate the documents of Talos 1.14, so `firstBoot` stops at that. These tests run each of its
// later steps by itself, on what the plan found.
import { expect, test } from '@jest/globals';
import { awaitCni } from '../../../src/activities/await-cni.js';
import { bootstrapOnce } from '../../../src/activities/bootstrap.js';
import { openCluster } from '../../../src/activities/cluster.js';
import { awaitEtcd, awaitKubernetes, checkHealth } from '../../../src/activities/gates.js';
import { installJob, installNode } from '../../../src/activities/install.js';
import { storeKubeconfig } from '../../../src/activities/kubeconfig.js';
import { createTalos } from '../../../src/adapters/talos/talos.js';
import { installStep } from '../../../src/domain/plan/apply.js';
import { parseSpec } from '../../../src/domain/spec/parse.js';
import { isAtLeast } from '../../../src/domain/talos-range.js';
import { ledgerPath } from '../../../src/settings.js';
import { directStep, problemOf } from '../../activities/direct-step.js';
import { harness } from '../../support/harness.js';
import { nodesListedBy } from '../../support/kubectl.js';
import { inNewLayout } from '../../support/new-layout.js';

const { lab, service } = harness();
const config = { edit: inNewLayout };

async function provision(faults: object, workers = 0) {
  const it = await lab({ version: '1.14', workers, nodes: { cp1: { config, machine: { faults } }, w1: { config } } });
  const spec = parseSpec(it.spec);
  const plan = await service.run('planCluster', spec);
  const unvalidated = isAtLeast(await createTalos().checkTool(), 14) ? [] : spec.nodes;
  expect(plan.problems).toMatchObject(
    unvalidated.map(({ name }) => ({
      type: 'ToolMissing',
      node: name,
      next: expect.stringContaining('Install a talosctl'),
    })),
  );
  const ports = { talos: createTalos(), ledger: ledgerPath({}), runId: 'by-steps' };
  const cluster = () => ({
    ...openCluster(directStep(service.store, { ...ports, memo: {} }), spec),
    plan,
    identity: plan.identity,
  });
  const installs = plan.nodes.map((node) => installNode(installJob(cluster(), installStep('install', node))));
  return { it, cluster, installs };
}

test.concurrent(
  'every step of a first boot passes, and the unattended install is waited for although the stage hides it',
  async () => {
    const { it, cluster, installs } = await provision({ installHeld: true }, 1);
    const looks = () =>
      it.sim.journal.calls.filter(
        ({ machine, subject, accepted }) =>
          machine === it.node('cp1').address && subject?.startsWith('UnattendedInstall') && accepted,
      ).length;
    await it.sim.until(() => looks() >= 5);
    expect(await Promise.race([installs[0], Promise.resolve('waiting')])).toBe('waiting');
    it.machine('cp1').setFaults({ installHeld: false });
    expect(await Promise.all(installs)).toEqual(['applied', 'applied']);
    expect(it.machine('cp1').converged).toBe(true);

    expect(await bootstrapOnce(cluster())).toBe('performed');
    await awaitEtcd(cluster(), undefined);
    expect(await storeKubeconfig(cluster())).toMatchObject({
      context: `admin@${it.name}`,
      endpoint: it.configs.endpoint,
    });
    expect(await awaitKubernetes(cluster())).toEqual([]);
    expect(await awaitCni(cluster())).toEqual([]);
    await checkHealth(cluster(), []);

    expect([it.sim.journal.applies.length, it.sim.journal.bootstraps.length, it.sim.clustersFormed]).toEqual([2, 1, 1]);
    expect(await it.ledger()).toMatchObject({ state: 'confirmed', kubeSystemUid: it.sim.kubernetes().uid });
    expect(await nodesListedBy((await it.get('kubeconfig')).kubeconfig)).toEqual(['cp1', 'w1']);
  },
);

test.concurrent('an unattended install that reports failure is InstallFailed', async () => {
  const { installs } = await provision({ install: 'fails' });
  expect(await problemOf(installs[0])).toMatchObject({ type: 'InstallFailed' });
});
