import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, test } from '@jest/globals';
import { execa } from 'execa';
import { type Simulator, startSimulator } from '../../src/simulator/simulator.js';
import { freshAddresses } from '../support/addresses.js';
import { clusterConfigs } from '../support/configs.js';
import { scratchFolders } from '../support/folders.js';
import { until } from '../support/until.js';

const HOME = scratchFolders()();
let sim: Simulator | undefined;
afterAll(() => sim?.stop());

test('the real kubectl finds the API by discovery, and a renamed node goes by its new name', async () => {
  const [address] = freshAddresses(1) as [string];
  const configs = clusterConfigs({ endpoint: address });
  const named = (hostname: string): string => configs.config({ role: 'controlplane', hostname });
  sim = await startSimulator({ running: true, machines: [{ address, config: named('old') }] });
  const env = { HOME, TALOSCONFIG: join(HOME, 'talosconfig'), KUBECONFIG: join(HOME, 'kubeconfig') };
  const run = async (program: string, args: string): Promise<string> =>
    (await execa(program, args.split(' '), { env, cwd: HOME })).stdout;
  const talosctl = (args: string) => run('talosctl', `${args} -e ${address} -n ${address}`);
  const kubectl = (args: string) => run('kubectl', args);
  writeFileSync(env.TALOSCONFIG, configs.talosconfig);
  await talosctl('kubeconfig kubeconfig');

  expect(await kubectl('get nodes')).toMatch(/^NAME +STATUS +ROLES +AGE +VERSION\nold +Ready +control-plane +\d+s +v1/);
  expect(await kubectl('get ds -n kube-system -o name')).toContain('daemonset.apps/kube-flannel');
  await kubectl('taint node old example.com/busy=yes:NoSchedule');
  expect(sim.kubernetes().node('old').taints).toEqual([
    { key: 'example.com/busy', value: 'yes', effect: 'NoSchedule' },
  ]);

  writeFileSync(join(HOME, 'new.yaml'), named('new'));
  await talosctl('apply-config --file new.yaml --mode staged');
  await talosctl('reboot --wait=false');
  await until(() => sim?.kubernetes().node('new').ready);
  expect(await until(() => talosctl('etcd members'))).toMatch(/ new +https/);
  // Kubernetes keeps a Node until someone deletes it.
  expect(await kubectl('get nodes --no-headers')).toMatch(/^new +Ready .*\nold +NotReady /);
  await kubectl('delete node old');
  expect(await kubectl('get nodes -o name')).toBe('node/new');
});
