// An older talosctl cannot validate the documents of Talos 1.14, so `firstBoot` stops at that. These tests run each of its
// later steps by itself, on what the plan found.
import { expect, test } from '@jest/globals';
import { awaitCni } from '../../../src/activities/await-cni.js';
import { awaitEtcd } from '../../../src/activities/await-etcd.js';
import { awaitKubernetes } from '../../../src/activities/await-kubernetes.js';
import { bootstrapOnce } from '../../../src/activities/bootstrap/bootstrap-once.js';
import { checkHealth } from '../../../src/activities/check-health.js';
import { storeKubeconfig } from '../../../src/activities/store-kubeconfig.js';
import { createTalos } from '../../../src/adapters/talos/talos.js';
import { parseSpec } from '../../../src/domain/spec/parse.js';
import { coreOf, membersOf, accessOf } from '../../../src/domain/spec/views.js';
import { isAtLeast } from '../../../src/domain/talos-range.js';
import { ledgerPath } from '../../../src/settings.js';
import { directStep } from '../../activities/direct-step.js';
import { failureOf, harness } from '../../support/harness.js';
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
  const children = await Promise.all(
    spec.nodes.map((node, index) => {
      const { answersAt: at, identity, disk } = plan.nodes[index];
      const reportTo = { workflowId: it.id, runId: '' };
      return service.start('provisionNode', {
        access: accessOf(spec),
        node,
        install: { at, identity, disk: disk.path },
        peers: 1,
        reportTo,
      });
    }),
  );
  return { it, spec, plan, children };
}

test.concurrent(
  'every step of a first boot passes, and the unattended install is waited for although the stage hides it',
  async () => {
    const { it, spec, plan, children } = await provision({ installHeld: true }, 1);
    const looks = () =>
      it.sim.journal.calls.filter(
        ({ machine, subject, accepted }) =>
          machine === it.node('cp1').address && subject?.startsWith('UnattendedInstall') && accepted,
      ).length;
    await it.sim.until(() => looks() >= 5);
    expect((await children[0]!.describe()).status.name).toBe('RUNNING');
    it.machine('cp1').setFaults({ installHeld: false });
    expect(await Promise.all(children.map((child) => child.result()))).toEqual(['applied', 'applied']);
    expect(it.machine('cp1').converged).toBe(true);

    const step = directStep(service.store, {
      talos: createTalos(),
      ledger: ledgerPath({}),
      runId: 'by-steps',
      memo: {},
    });
    const [core, members] = [coreOf(spec), membersOf(spec)];
    const cluster = { core, identity: plan.identity };
    expect(await bootstrapOnce(step, cluster)).toBe('performed');
    await awaitEtcd(step, { access: accessOf(spec), controlPlanes: members.slice(0, 1) });
    expect(await storeKubeconfig(step, cluster)).toMatchObject({
      context: `admin@${it.name}`,
      endpoint: it.configs.endpoint,
    });
    expect(await awaitKubernetes(step, cluster)).toEqual([]);
    expect(await awaitCni(step, { core, members })).toEqual([]);
    await checkHealth(step, { core, members });

    expect([it.sim.journal.applies.length, it.sim.journal.bootstraps.length, it.sim.clustersFormed]).toEqual([2, 1, 1]);
    expect(await it.ledger()).toMatchObject({ state: 'confirmed', kubeSystemUid: it.sim.kubernetes().uid });
    expect(await nodesListedBy((await it.get('kubeconfig')).kubeconfig)).toEqual(['cp1', 'w1']);
  },
);

test.concurrent('an unattended install that reports failure is InstallFailed', async () => {
  const { children } = await provision({ install: 'fails' });
  expect(await failureOf(children[0]!.result())).toMatchObject({ type: 'InstallFailed' });
});
