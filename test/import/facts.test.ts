import { expect, test } from '@jest/globals';
import { configs, fixture, Project } from './support.js';

const MAC = '02:00:00:00:61:83';
const alias = (name: string, match: string) => ({ kind: 'LinkAliasConfig', name, selector: { match } });
const ID = 'ab'.repeat(32);

async function imported(documents: Record<string, unknown>[], more = '', patch = {}) {
  const project = new Project({
    'topf.yaml': fixture('topf.yaml') + more,
    'output/apple.yaml': configs.config({ role: 'controlplane', documents, patch }),
    'output/plum.orchard.example.yaml': configs.config({ role: 'worker', patch }),
  });
  return { ...(await project.import()), content: await project.content() };
}

test.each([
  `glob("${MAC}", mac(link.hardware_addr))`,
  `mac(link.hardware_addr) == '${MAC}'`,
  `link.driver == "igb" && "${MAC}" == mac(link.permanent_addr)`,
])('the MAC in the selector %s becomes the identity, where that link has the DHCP', async (match) => {
  const storage = alias('storage', 'mac(link.hardware_addr) == "02:00:00:00:00:01"');
  const { content } = await imported([storage, alias('uplink', match), { kind: 'DHCPv4Config', name: 'uplink' }]);
  expect(content.nodes[0]?.identity).toEqual({ mac: MAC });
});

test.each([
  'glob("02:00:00:*", mac(link.hardware_addr))',
  `mac(link.hardware_addr) != "${MAC}"`,
  `mac(link.hardware_addr) == "${MAC}" || link.driver == "igb"`,
])('the selector %s gives no identity, and that is said', async (match) => {
  const { content, notes } = await imported([alias('uplink', match)]);
  expect(content.nodes[0]?.identity).toBeUndefined();
  expect(notes).toContainEqual(expect.stringMatching(/links of apple .* none became identity.mac/));
});

test('the platform, SecureBoot and installer are kept, the resolvers stay in the config, and a cloud needs no disk', async () => {
  const patch = { machine: { install: null, network: { nameservers: ['192.0.2.53'] } } };
  const { content, toDo } = await imported([], `platform: aws\nsecureboot: true\nschematicId: ${ID}\n`, patch);
  expect(toDo).toEqual([]);
  expect(content).toMatchObject({
    platform: 'aws',
    secureBoot: true,
    installImage: `factory.talos.dev/aws-installer-secureboot/${ID}`,
  });
  expect(content.nameservers).toBeUndefined();
});

test("a node's own platform stays with it, and what differs between nodes is said", async () => {
  const { content, notes } = await imported([], '    platform: nocloud\n    secureboot: true\n');
  expect(content.nodes.map(({ platform }) => platform)).toEqual([undefined, 'nocloud']);
  expect(notes).toContainEqual(expect.stringContaining('The nodes differ in secureBoot'));
});
