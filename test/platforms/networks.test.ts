import { expect, test } from '@jest/globals';
import { sites } from './support.js';

const { site } = sites();
const messages = ({ problems }: { problems: { message: string }[] }) => problems.map(({ message }) => message);

test('with a lower address on a second card and a VIP, nodes keep their leases and Kubernetes has the declared addresses', async () => {
  const { sim, range, place, file, run } = await site(({ at }) => [
    { otherLinks: [{ name: 'eth1', lease: at(1) }], otherLease: at(201) },
    { otherLinks: [{ name: 'eth1', lease: at(2) }] },
  ]);
  const { spec } = await place.prepare({ ...file, vip: range.at(250), endpoint: range.at(250) });
  expect(await run('firstBoot', spec)).toMatchObject({ healthy: true });
  expect(['cp1', 'w1'].map((name) => sim.kubernetes().nodes.get(name)?.addresses)).toEqual([
    [range.at(11)],
    [range.at(12)],
  ]);
});

test('on a mesh, a leased node keeps its lease, and one with an address from its platform gets no second', async () => {
  const { sim, range, place, file, run } = await site(({ at }) => [
    { otherLease: at(201) },
    { otherLease: at(202), staticByPlatform: true },
  ]);
  const mesh = { type: 'wireguard' };
  const careless = await place.prepare({
    ...file,
    mesh,
    nodes: [file.nodes[0], { ...file.nodes[1], dhcp: undefined }],
  });
  expect((await run('planCluster', careless.spec)).warnings).toEqual([expect.stringMatching(/w1.*runs DHCP on eth0/)]);

  const { spec, warnings } = await place.prepare({ ...file, mesh });
  expect(warnings).toEqual([]);
  expect(await run('firstBoot', spec)).toMatchObject({ healthy: true });
  expect(sim.machines.map(({ addresses }) => addresses)).toEqual([
    ['10.210.0.1', range.at(11)],
    ['10.210.0.2', range.at(12)],
  ]);
});

test('a VIP or a static address with no one link to go on, and an installer that would not boot, are refused', async () => {
  const dark = { name: 'eth1', mac: '52:54:00:00:00:01', carrier: false };
  const { range, place, file, run } = await site(() => [
    { otherLinks: [{ name: 'eth1' }] },
    { otherLinks: [dark] },
    { otherLinks: [dark] },
    { secureBoot: true, platform: 'nocloud' },
  ]);
  const [cp1, w1, w2, w3] = file.nodes;
  const fixed = (node: { address: string }) => ({ ...node, address: `${node.address}/24`, gateway: range.at(1) });
  const nodes = [
    { ...cp1, identity: undefined },
    { ...fixed(w1), identity: undefined },
    { ...fixed(w2), identity: { mac: dark.mac } },
    { ...w3, secureBoot: undefined, platform: undefined },
  ];
  const { spec } = await place.prepare({ ...file, vip: range.at(250), nameservers: [range.at(1)], nodes });
  const plan = await run('planCluster', spec);
  expect(messages(plan).toSorted()).toEqual([
    expect.stringMatching(/cp1.*on any of eth0, eth1/),
    expect.stringMatching(/w1.*on several links/),
    expect.stringMatching(/w2.*on eth1, with no carrier/),
    expect.stringMatching(/w3.*without SecureBoot/),
    expect.stringMatching(/w3.*metal-installer on the platform nocloud/),
  ]);
  expect(plan.warnings).toEqual([]);
});
