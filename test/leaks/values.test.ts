// Secrets from the environment and from sops, in fields that are otherwise shown.
import { expect, jest, test } from '@jest/globals';
import { stringify } from 'yaml';
import { newSeed, privateKeyFrom, publicKeyOf } from '../../src/adapters/wireguard.js';
import { sites } from '../cli/site.js';
import { sharedBundle } from '../prepare/support.js';
import { harness } from '../support/harness.js';
import { Exposure, Secrets } from '../support/leaks.js';
import { sopsWithKey } from '../support/sops.js';

jest.setTimeout(600_000);
const newSite = sites();
const { service } = harness(async () => ({}));

test('they reach the store and the node, and no output, history, log, argument or file', async () => {
  const [secrets, exposure, sops, seed] = [new Secrets(), new Exposure(), await sopsWithKey(), newSeed()];
  const peer = (name: string): string => secrets.mark(name, publicKeyOf(privateKeyFrom(seed, name)));
  const env = { ...service.env, ...sops.env, LABEL: secrets.mark('the label'), PEER: peer('the first peer') };
  const link = { apiVersion: 'v1alpha1', kind: 'WireguardConfig', name: 'wg9', privateKey: '${{ vars.key }}' };
  const patches = [
    { machine: { nodeLabels: { tenant: '${{ env.LABEL }}' }, time: { servers: ['ntp.${{ vars.domain }}'] } } },
    { apiVersion: 'v1alpha1', kind: 'DHCPv4Config', name: 'eth0' },
    {
      apiVersion: 'v1alpha1',
      kind: 'RegistryMirrorConfig',
      name: '${{ vars.domain }}',
      endpoints: [{ url: 'https://${{ vars.domain }}' }],
    },
    { ...link, peers: [{ publicKey: '${{ env.PEER }}', allowedIPs: ['198.51.100.0/24'] }] },
  ];
  const site = await newSite({ env, file: { secrets: '../secrets.yaml', varsFiles: ['values.sops.yaml'], patches } });
  site.cli.write('../secrets.yaml', await sharedBundle());
  const values = {
    domain: `${secrets.mark('the domain')}.example`,
    key: secrets.mark('the key', privateKeyFrom(seed, 'own')),
  };
  sops.encrypt(site.cli.write('values.sops.yaml', stringify(values)));

  const run = async (args: string[], more = {}): Promise<{ code: number | null; stdout: string }> => {
    const command = site.cli.start(args, { env: more });
    // sops gets the whole environment, since it finds its keys there.
    const watched = new Exposure();
    const glancing = setInterval(() => watched.addProcesses(command.pid), 20);
    const { code, stdout, stderr } = await command.ended.finally(() => clearInterval(glancing));
    exposure.add('arguments', watched.text('arguments'));
    exposure.add('status', stdout + stderr);
    return { code, stdout };
  };
  expect(await run(['up', '--yes', '--json'])).toMatchObject({ code: 0 });
  const { stdout: pinned } = await site.cli.run(['config', 'cp1', '--secrets']);
  expect(secrets.foundIn(pinned).toSorted()).toEqual(['the domain', 'the first peer', 'the key', 'the label']);
  expect(await run(['config', 'cp1'])).toMatchObject({ code: 0 });

  const edit = { LABEL: secrets.mark('the new label'), PEER: peer('the new peer') };
  const plan = await run(['plan', '--diff', '--out', 'plan.json'], edit);
  expect(plan.stdout).toContain('+ machine.nodeLabels.tenant: (masked)');
  expect(await run(['validate'], { PEER: secrets.mark('the malformed peer') })).toMatchObject({ code: 1 });

  for await (const { workflowId, runId } of service.client.workflow.list())
    if (workflowId.includes(site.name))
      await exposure.addHistory(service.client, service.client.workflow.getHandle(workflowId, runId));
  exposure.add('log', service.log());
  for (const folder of [site.cli.folder, site.cli.env['TMPDIR']!]) exposure.addFiles(folder);
  expect(exposure.text('history')).toContain('"publicKey":"(masked)"');
  expect(exposure.leaks(secrets)).toEqual([]);
});
