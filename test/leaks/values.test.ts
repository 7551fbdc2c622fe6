// Secrets from the environment and from sops, in fields that are otherwise shown.
import { expect, jest, test } from '@jest/globals';
import { stringify } from 'yaml';
import { newSeed, privateKeyFrom, publicKeyOf } from '../../src/adapters/wireguard.js';
import { type Site, sites } from '../cli/site.js';
import { freshSecrets } from '../support/configs.js';
import { harness } from '../support/harness.js';
import { Exposure, Secrets } from '../support/leaks.js';
import { sopsWithKey } from '../support/sops.js';

jest.setTimeout(600_000);
const newSite = sites();
const { service } = harness(async () => ({}));

function runner(site: Site, exposure: Exposure) {
  return async (args: string[], more = {}): Promise<{ code: number | null; stdout: string; stderr: string }> => {
    const command = site.cli.start(args, { env: more });
    // sops gets the whole environment, since it finds its keys there.
    const watched = new Exposure();
    const glancing = setInterval(() => watched.addProcesses(command.pid), 20);
    const { code, stdout, stderr } = await command.ended.finally(() => clearInterval(glancing));
    exposure.add('arguments', watched.text('arguments'));
    exposure.add('status', stdout + stderr);
    return { code, stdout, stderr };
  };
}

async function addTraces(site: Site, exposure: Exposure): Promise<void> {
  for await (const { workflowId, runId } of service.client.workflow.list())
    if (workflowId.includes(site.name))
      await exposure.addHistory(service.client, service.client.workflow.getHandle(workflowId, runId));
  exposure.add('log', service.log());
  for (const folder of [site.cli.folder, site.cli.env['TMPDIR']!]) exposure.addFiles(folder);
}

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
  site.cli.write('../secrets.yaml', freshSecrets());
  const values = {
    domain: `${secrets.mark('the domain')}.example`,
    key: secrets.mark('the key', privateKeyFrom(seed, 'own')),
  };
  sops.encrypt(site.cli.write('values.sops.yaml', stringify(values)));

  const run = runner(site, exposure);
  expect(await run(['up', '--yes', '--json'])).toMatchObject({ code: 0 });
  const { stdout: pinned } = await site.cli.run(['config', 'cp1', '--secrets']);
  expect(secrets.foundIn(pinned).toSorted()).toEqual(['the domain', 'the first peer', 'the key', 'the label']);
  expect(await run(['config', 'cp1'])).toMatchObject({ code: 0 });

  const edit = { LABEL: secrets.mark('the new label'), PEER: peer('the new peer') };
  const plan = await run(['plan', '--diff', '--out', 'plan.json'], edit);
  expect(plan.stdout).toContain('+ machine.nodeLabels.tenant: (masked)');
  expect(await run(['validate'], { PEER: secrets.mark('the malformed peer') })).toMatchObject({ code: 1 });

  await addTraces(site, exposure);
  expect(exposure.text('history')).toContain('"publicKey":"(masked)"');
  expect(exposure.leaks(secrets)).toEqual([]);
});

test('nor do the names in a patch, a CNI manifest or the fields that a plan shows, where sops encrypted them', async () => {
  const [secrets, exposure, sops] = [new Secrets(), new Exposure(), await sopsWithKey()];
  const site = await newSite({
    env: { ...service.env, ...sops.env },
    file: {
      secrets: '../secrets.yaml',
      patches: ['patch.yaml'],
      cni: { manifest: 'cni.yaml', daemonSet: 'kube-system/cilium' },
      roll: { allowDowntime: true },
      backup: false,
    },
  });
  site.cli.write('../secrets.yaml', freshSecrets());
  const run = runner(site, exposure);
  const encrypt = (name: string, documents: object[]): unknown =>
    sops.encrypt(site.cli.write(name, documents.map((it) => stringify(it)).join('---\n')));
  const document = (kind: string, fields: object): object => ({ apiVersion: 'v1alpha1', kind, ...fields });
  const patch = (): object[] => [
    {
      machine: {
        certSANs: [secrets.mark('a SAN')],
        kernel: { modules: [{ name: secrets.mark('a module'), parameters: [secrets.mark('a parameter')] }] },
        install: { grubUseUKICmdline: false, extraKernelArgs: [secrets.mark('a kernel argument')] },
        nodeAnnotations: { a: secrets.mark('an annotation') },
        files: [{ path: `/var/${secrets.mark('a path')}`, content: 'a', op: 'create' }],
      },
      cluster: { inlineManifests: [{ name: secrets.mark('a manifest'), contents: '# none' }] },
    },
    document('ExtensionServiceConfig', { name: secrets.mark('a service'), environment: ['A=b'] }),
    document('ResolverConfig', { searchDomains: { domains: [secrets.mark('a domain')] } }),
    document('DHCPv4Config', { name: 'eth0' }),
    document('UserVolumeConfig', { name: secrets.mark('a volume'), volumeType: 'directory' }),
  ];
  encrypt('cni.yaml', [
    { apiVersion: 'apps/v1', kind: 'DaemonSet', metadata: { name: 'cilium', namespace: 'kube-system' } },
    { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: secrets.mark('an object'), namespace: 'kube-system' } },
  ]);
  for (const shown of [
    document('HostnameConfig', { hostname: secrets.mark('the hostname') }),
    { cluster: { controlPlane: { endpoint: `https://${secrets.mark('the endpoint')}.example:6443` } } },
    { machine: { install: { disk: `/dev/disk/by-id/${secrets.mark('the disk')}` } } },
  ]) {
    encrypt('patch.yaml', [shown]);
    expect((await run(['up', '--yes'])).stderr).toContain('has a secret as the');
  }
  for (const documents of [patch(), patch()]) {
    encrypt('patch.yaml', documents);
    expect(await run(['plan', '--diff', '--markdown'])).toMatchObject({ code: 2 });
    const { code, stderr } = await run(['up', '--yes', '--json']);
    expect(code === 0 || stderr).toBe(true);
  }
  for (const args of [['verify'], ['status'], ['history'], ['config', 'cp1'], ['destroy']]) await run(args);
  await addTraces(site, exposure);
  expect(exposure.text('history')).toContain('ConfigMap (masked)');
  expect(exposure.leaks(secrets)).toEqual([]);
});
