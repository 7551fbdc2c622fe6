// npx tsx test/replay/record.ts [set], after a build: records histories into histories/<set>, by default the package's
// version, and stored records into records/. It never overwrites one: a history that stops replaying means that
// runs in flight would break, and the cure is `patched()` in the workflow.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { WorkflowHandle } from '@temporalio/client';
import { historyToJSON } from '@temporalio/common/proto-utils';
import { digestOf } from '../../src/adapters/digest.js';
import { isolate } from '../chaos/isolate.js';
import { startCaddy, type TestCaddy } from '../support/caddy.js';
import { Lab } from '../support/lab.js';
import { Service } from '../support/service.js';
import { startPrivateTemporal } from '../support/temporal.js';
import { until } from '../support/until.js';
import { startApply } from '../workflows/apply/support.js';
import { naming, plainInstaller } from '../workflows/upgrade/support.js';
import { CNI_MANIFEST } from './manifest.js';
import { anonymous } from './scrub.js';

const here = (path: string): string => fileURLToPath(new URL(path, import.meta.url));
const set = process.argv[2] ?? JSON.parse(readFileSync(here('../../package.json'), 'utf8')).version;
if (!/^\w[\w.-]*$/.test(set)) throw new Error('Name the set with letters, digits, "." and "-".');

function add(name: string, json: string, indent?: number): void {
  const path = here(`${name}.json`);
  if (existsSync(path)) return console.log(`kept  ${name}`);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, `${JSON.stringify(anonymous(JSON.parse(json)), undefined, indent)}\n`, { flag: 'wx' });
  console.log(`added ${name}`);
}

function addRecord(name: string, { version: _version, ...record }: Record<string, unknown>): void {
  add(`records/format-${String(record['formatVersion'])}/${name}`, JSON.stringify(record), 2);
}

async function addHistory(
  name: string,
  starting: WorkflowHandle | Promise<WorkflowHandle>,
  expected = 'COMPLETED',
): Promise<void> {
  const handle = await starting;
  const error = await handle.result().then(
    () => undefined,
    (thrown: unknown) => thrown,
  );
  const status = (await handle.describe()).status.name;
  if (status !== expected) throw new Error(`${name} ended as ${status}.`, { cause: error });
  add(`histories/${set}/${name}`, historyToJSON(await handle.fetchHistory()));
}

async function inputOf(handle: WorkflowHandle) {
  const [started] = (await handle.fetchHistory()).events!;
  const [input] = started!.workflowExecutionStartedEventAttributes!.input!.payloads!;
  return JSON.parse(Buffer.from(input!.data!).toString());
}

async function recordAll(service: Service, lab: Lab, caddy: TestCaddy): Promise<void> {
  const { spec, sim } = lab;
  const child = (name: string): WorkflowHandle => service.client.workflow.getHandle(`node/${lab.node(name).address}`);
  const start = (type: string, input: unknown = spec): Promise<WorkflowHandle> => service.start(type, input);
  await lab.put('cni', { manifest: CNI_MANIFEST });
  spec.cni = { manifestDigest: digestOf(CNI_MANIFEST) };
  await addHistory('plan-cluster', start('planCluster'));

  for (const { name } of spec.nodes) lab.machine(name).setFaults({ installHeld: true });
  const cancelled = await lab.start();
  await lab.statusWhen(({ nodes }) => nodes.every(({ phase }) => phase === 'installing'));
  await cancelled.cancel();
  await addHistory('first-boot-cancellation', cancelled, 'CANCELLED');
  await addHistory('provision-node-cancellation', child('w1'), 'CANCELLED');

  for (const { name } of spec.nodes) lab.machine(name).setFaults({ installHeld: false });
  await sim.until(() => lab.machine('cp1').converged && lab.machine('w1').converged, 120_000);
  await lab.addNode('w2', { machine: { faults: { install: 'fails' } } });
  lab.machine('cp1').setFaults({ etcdHeld: true });
  const failing = await lab.start();
  await until(async () => (await lab.ledger())?.attempts[0].outcome === 'accepted');
  addRecord('ledger-claimed', await lab.ledger());
  lab.machine('cp1').setFaults({ etcdHeld: false });
  await addHistory('first-boot-failure', failing, 'FAILED');
  await addHistory('provision-node-failure', child('w2'), 'FAILED');

  lab.machine('w2').setFaults({ install: undefined });
  await addHistory('first-boot-success', lab.start());
  await addHistory('provision-node-success', child('w2'));
  addRecord('ledger-confirmed', await lab.ledger());
  addRecord('audit', await lab.get(`audit/${(await service.store.list(lab.path('audit'))).at(-1)}`));

  // A first boot starts groups only for hundreds of nodes, so this one is given a child's job directly.
  await addHistory('provision-group', start('provisionGroup', [await inputOf(child('w2'))]));
  await addHistory(
    'provision-node-in-one-step',
    start('provisionNode', { ...(await inputOf(child('w2'))), inOneStep: true }),
  );
  await addHistory('first-boot-under-another-id', start('firstBoot'));
  await addHistory('verify-cluster', start('verifyCluster'));
  await addHistory('renew-credentials', start('renewCredentials'));
  await addHistory(
    'publish-ingress',
    start('publishIngress', {
      ...spec,
      ingress: { ...caddy.ingress, routes: [{ host: 'app.example', nodePort: 30_080, tls: 'off' }] },
    }),
  );

  await lab.pin('cp1', lab.config('cp1', { patch: { machine: { sysctls: { 'vm.swappiness': '7' } } } }));
  await lab.pin('w1', lab.config('w1', { patch: { machine: { env: { A: 'b' } } } }));
  await addHistory('verify-cluster-degraded', start('verifyCluster'), 'FAILED');
  await addHistory('roll-config', lab.start('rollConfig'));

  await lab.pin('w2', lab.config('w2', { patch: { machine: { env: { A: 'b' } } } }));
  await addHistory('diff-cluster', start('diffCluster'));
  const applying = await lab.start('applyCluster');
  await lab.statusWhen(({ phase }) => phase === 'approval');
  await applying.signal('approve');
  await addHistory('apply-cluster', applying);
  await addHistory('change-node', child('w2'));
  const { reportTo: _, ...change } = await inputOf(child('w2'));
  await addHistory('change-group', start('changeGroup', { cluster: lab.name, batches: [[change]] }));

  const newer = async (name: string, installer: string, kubernetes: string): Promise<void> =>
    lab.pin(name, lab.config(name, { patch: naming(name, { installer: plainInstaller(installer), kubernetes }) }));
  for (const { name } of spec.nodes) await newer(name, name === 'w2' ? 'v1.13.9' : 'v1.12.6', 'v1.35.3');
  const upgrading = await startApply(lab, { yes: true });
  await upgrading.signal('pause');
  await lab.statusWhen(({ phase }) => phase === 'paused');
  await upgrading.signal('continue');
  await addHistory('apply-cluster-upgrade', upgrading);
  await newer('w2', 'v1.13.10', 'v1.35.3');
  await (await lab.start('rollConfig')).result();
  await addHistory('change-node-upgrade', child('w2'));

  await addHistory('backup-cluster', start('backupCluster'));
  await addHistory('list-backups', start('listBackups'));
  const restore = { spec, snapshot: 'latest', replaceRunning: true };
  await addHistory('plan-restore', start('planRestore', restore));
  await addHistory('restore-cluster', service.start('restoreCluster', restore, lab.id));

  await addHistory('replace-node', service.start('replaceNode', { spec, node: 'w2' }, lab.id));
  const smaller = { ...spec, nodes: spec.nodes.filter(({ name }) => name !== 'w2') };
  await addHistory('plan-removal', start('planRemoval', { command: 'remove', spec: smaller, node: 'w2' }));
  await addHistory('remove-node', service.start('removeNode', { spec: smaller, node: 'w2' }, lab.id));
  await addHistory('leave-node', child('w2'));

  lab.machine('cp1').wipe();
  await addHistory(
    'retire-bootstrap',
    service.start('retireBootstrap', { spec, expectedGeneration: 1, reason: 'The disks were replaced.' }, lab.id),
  );
  addRecord('ledger-retired', await lab.ledger());
  await addHistory('destroy-cluster', service.start('destroyCluster', { spec, confirm: lab.name }, lab.id));
}

await isolate(['talosctl', 'temporal', 'caddy']);
const [temporal, caddy, service] = [await startPrivateTemporal(), await startCaddy(), new Service()];
const lab = new Lab(service, { workers: 1 });
try {
  await service.open({ env: { TEMPORAL_ADDRESS: temporal.address } });
  await recordAll(service, await lab.open(), caddy);
} finally {
  await lab.sim?.stop();
  await service.close();
  await Promise.all([temporal.stop(), caddy.stop()]);
}
