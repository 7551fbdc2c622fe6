import { rmSync } from 'node:fs';
import { describe, expect, test } from '@jest/globals';
import { clusterConfigs } from '../support/configs.js';
import { scratchFolders } from '../support/folders.js';
import { cluster, node, refusalOf, sharedBundle, Workplace } from './support.js';

const scratch = scratchFolders();
const configs = clusterConfigs({ endpoint: '192.0.2.11', secrets: await sharedBundle() });
const OUTSIDE = { machine: { files: [{ op: 'create', path: '/opt/tool/config', content: 'hunter2' }] } };

describe('the config rules in prepare', () => {
  test('refuse every fault at once, each with its node, field and patch, and store nothing', async () => {
    const place = await Workplace.withBundle(scratch());
    place.write('old.yaml', 'cluster: {controlPlane: {endpoint: "https://192.0.2.21:6443"}}\n');
    const exempt = { name: 'PodSecurity', configuration: { exemptions: { namespaces: ['rook', 'kube-system'] } } };
    const label = { machine: { kubelet: { extraArgs: { 'node-labels': 'node-role.kubernetes.io/gpu=yes' } } } };
    const patches = {
      all: [{ cluster: { network: { serviceSubnets: ['192.0.2.16/28'] } } }, 'old.yaml'],
      controlplane: [OUTSIDE, { cluster: { apiServer: { admissionControl: [exempt] } } }],
    };
    const nodes = [node('cp1'), node('w1', { patches: [label] })];
    const error = await refusalOf(place.prepare(cluster({ patches, nodes })));

    expect(error.problems.map(({ message }) => message)).toEqual(
      [
        /^The config of cp1 has the endpoint 192.0.2.21 inside the service range.*set by patches.all\[0\]/,
        /^The config of cp1 creates \/opt\/tool\/config .*machine.files.path, set by patches.controlplane\[0\]/,
        /^The config of cp1 exempts kube-system .*exemptions.namespaces, set by patches.controlplane\[1\]/,
        /^The config of cp1 does not .*cluster.controlPlane.endpoint, set by patches.all\[1\], old.yaml/,
        /^The config of w1 .*inside the service range 192.0.2.16\/28.*serviceSubnets, set by patches.all\[0\]/,
        /^The config of w1 .*node-role.kubernetes.io\/gpu.*node-labels, set by nodes\[1\].patches\[0\]/,
        /^The config of w1 does not .*cluster.controlPlane.endpoint, set by patches.all\[1\], old.yaml/,
      ].map((pattern) => expect.stringMatching(pattern)),
    );
    expect(error.message).not.toContain('hunter');
    expect(await place.keys()).toEqual(['secrets']);
  });

  test('hold what would lose a node, until the file acknowledges the rule', async () => {
    const place = await Workplace.withBundle(scratch());
    const env = '[{name: KUBERNETES_SERVICE_HOST, value: 127.0.0.1}, {name: KUBERNETES_SERVICE_PORT, value: "7445"}]';
    place.write('cni.yaml', `apiVersion: apps/v1\nkind: DaemonSet\nmetadata: {name: a}\nspec: {env: ${env}}\n`);
    const patches = [
      { apiVersion: 'v1alpha1', kind: 'DummyLinkConfig', name: 'dummy0' },
      { machine: { features: { kubePrism: { enabled: false } } } },
    ];
    const file = cluster({ patches, cni: { manifest: 'cni.yaml' } });
    expect((await refusalOf(place.prepare(file))).problems.map(({ message, next }) => `${message} ${next}`)).toEqual([
      expect.stringMatching(/cp1 has a DummyLinkConfig.*default DHCP.*patches\[0\].*\[default-dhcp-ended\]/),
      expect.stringMatching(/cp1 has KubePrism off.*localhost:7445.*patches\[1\].*\[kubeprism-off\]/),
    ]);
    await place.prepare({ ...file, acknowledge: ['default-dhcp-ended', 'kubeprism-off'] });
    // What has been prepared may be running, and is only warned of.
    expect((await place.prepare(file)).warnings).toEqual([
      expect.stringMatching(/cp1 has KubePrism off.*localhost:7445.*\[kubeprism-off\].*patches\[1\]/),
      expect.stringMatching(/cp1 has a DummyLinkConfig.*default DHCP.*\[default-dhcp-ended\].*patches\[0\]/),
    ]);

    const acknowledge = ['default-dhcp-ended', 'kubeprism-off', 'no-nameserver'];
    expect(await place.prepare({ ...file, acknowledge })).toMatchObject({
      warnings: [expect.stringContaining('Did you mean no-nameservers?')],
      stored: [],
      spec: { acknowledge },
    });
  });

  test.each([
    ['machine:\n  features:\n    $$patch: delete\n', /talhelper's spelling.*Write \$patch/],
    ['machine:\n  time:\n    disabled: ${NO_NTP}\n', /a variable for talhelper.*machine.time.disabled/],
    ['machine:\n  install:\n    disk: {{ .Data.disk }}\n', /a template for another tool/],
    ['{{- if .Data.gpu }}\nmachine: {}\n{{- end }}\n', /a template for another tool/],
  ])('say which tool the patch %j was written for', async (text, reason) => {
    const place = await Workplace.withBundle(scratch());
    place.write('patch.yaml', text);
    expect((await refusalOf(place.prepare(cluster({ patches: ['patch.yaml'] })))).message).toMatch(reason);
  });

  test("refuse another tool's config for what preflight would", async () => {
    const place = await Workplace.withBundle(scratch());
    const patch = { cluster: { etcd: { extraArgs: { 'force-new-cluster': 'true' } } } };
    place.write('cp1.yaml', configs.config({ role: 'controlplane', patch }));
    const error = await refusalOf(place.prepare({ cluster: 'lab', nodes: [node('cp1', { config: 'cp1.yaml' })] }));
    expect(error.message).toMatch(/second etcd cluster \(cluster.etcd.extraArgs, set by nodes\[0\].config, cp1.yaml\)/);
  });

  test('only warn of a config that is stored or locked already, and refuse it once it changes', async () => {
    const place = await Workplace.withBundle(scratch());
    const config = configs.config({ role: 'controlplane', patch: OUTSIDE });
    const file = { cluster: 'lab', nodes: [node('cp1', { config: place.write('cp1.yaml', config) })] };
    const warned = { warnings: [expect.stringContaining('outside /var')] };
    await place.put('nodes/cp1', { config });
    expect(await place.prepare(file)).toMatchObject(warned);

    await place.put('nodes/cp1', { config: 'another' });
    const { lockPath, ...again } = await place.prepare(file);
    expect(again).toMatchObject(warned);

    rmSync(lockPath);
    place.write('cp1.yaml', configs.config({ role: 'controlplane', hostname: 'new', patch: OUTSIDE }));
    expect((await refusalOf(place.prepare(file))).message).toContain('outside /var');
  });
});
