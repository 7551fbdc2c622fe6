import { chmodSync, readFileSync } from 'node:fs';
import { delimiter, dirname } from 'node:path';
import { expect, test } from '@jest/globals';
import { stringify } from 'yaml';
import { freshAddresses } from '../support/addresses.js';
import { clis } from '../support/cli.js';
import { CLI } from '../support/worker.js';

const newCli = clis();

function fileOf(nodes: Record<string, unknown>[], endpoint: string): string {
  return stringify({
    cluster: 'lab',
    endpoint: `https://${endpoint}:6443`,
    talosVersion: 'v1.12.6',
    kubernetesVersion: 'v1.34.3',
    nodes,
  });
}

test.concurrent(
  "the commands of the README's quick start give a verified cluster and its kubeconfig",
  async () => {
    const [, commands = ''] =
      /^## Quick start\n[^]*?^```sh\n([^]*?)^```/m.exec(readFileSync('README.md', 'utf8')) ?? [];
    expect(commands.match(/^firstboot \w+/gm)).toEqual(
      ['simulate', 'up', 'kubeconfig', 'verify'].map((name) => `firstboot ${name}`),
    );
    const cli = newCli();
    // The example's addresses are fixed, and another run of the tests may be using them.
    const subnet = freshAddresses(1)[0]!.replace(/\d+$/, '');
    const example = 'examples/rehearsal/cluster.yaml';
    cli.write(example, readFileSync(example, 'utf8').replaceAll('127.0.10.', subnet));
    const program = cli.write('bin/firstboot', `#!/bin/sh\nexec "${process.execPath}" "${CLI}" "$@"\n`);
    chmodSync(program, 0o755);
    const env = { PATH: [dirname(program), process.env.PATH].join(delimiter) };
    const result = await cli.spawn('bash', ['-ec', `trap 'kill $!' EXIT\n${commands}`], { env }).ended;
    expect(result).toMatchObject({ code: 0, stdout: expect.stringContaining('rehearsal is healthy: 5 nodes') });
    expect(result.stdout).toMatch(/^NAME +STATUS +ROLES.*\n(cp\d +Ready +control-plane .*\n){3}(w\d +Ready .*\n){2}/m);
    expect(cli.read('kubeconfig')).toContain(`server: https://${subnet}11:6443`);
  },
  400_000,
);

test.concurrent(
  'simulate serves the disks and identities that a file declares, also of a node that is added',
  async () => {
    const [a, lease, b, c] = freshAddresses(4) as [string, string, string, string];
    const identity = { mac: '52:54:00:12:34:56', uuid: '00112233-4455-6677-8899-aabbccddeeff', serial: 'S1' };
    const nodes: Record<string, unknown>[] = [
      {
        name: 'cp1',
        role: 'controlplane',
        address: a,
        maintenanceAddress: lease,
        identity,
        installDisk: '/dev/nvme0n1',
      },
      { name: 'w1', role: 'worker', address: b, installDiskSelector: { size: '> 1TB', model: 'WDC*' } },
    ];
    const cli = newCli();
    cli.write('cluster.yaml', fileOf(nodes, a));
    const simulate = cli.start(['simulate']);
    await simulate.shows(/Simulating 2 machines/);
    cli.write(
      'cluster.yaml',
      fileOf(
        [
          nodes[0]!,
          { ...nodes[1], name: 'renamed' },
          { name: 'w2', role: 'worker', address: c, installDisk: '/dev/disk/by-id/ata-X' },
        ],
        a,
      ),
    );
    await simulate.shows(/Simulating w2/);

    const [plan, second] = await Promise.all([cli.run(['plan', '--json']), cli.run(['simulate'])]);
    expect(plan.json()).toMatchObject({
      problems: [],
      nodes: [
        {
          answersAt: lease,
          identity: { uuid: identity.uuid, serial: 'S1', macs: [identity.mac] },
          disk: { path: '/dev/nvme0n1' },
        },
        { action: 'apply', disk: { model: 'WDC0' } },
        { action: 'apply', disk: { path: '/dev/sda' } },
      ],
    });
    expect(second).toMatchObject({ code: 1, stderr: expect.stringContaining('already listens') });
    expect(await simulate.signal('SIGTERM')).toMatchObject({ code: 0, stderr: expect.not.stringContaining('renamed') });
  },
  400_000,
);

test.concurrent('simulate refuses each address that is not loopback, at its line', async () => {
  const cli = newCli();
  cli.write('cluster.yaml', readFileSync('examples/minimal/cluster.yaml'));
  const result = await cli.run(['simulate', '--json']);
  expect(result.code).toBe(1);
  expect(result.json().error.problems).toMatchObject([
    { message: expect.stringMatching(/^cluster\.yaml:\d+:\d+: endpoint is not a loopback address/) },
    { message: expect.stringMatching(/^cluster\.yaml:\d+:\d+: nodes\[0\]\.address is not/) },
  ]);
});
