import { createServer } from 'node:http';
import { text as textOf } from 'node:stream/consumers';
import { afterAll, expect, test } from '@jest/globals';
import { stringify } from 'yaml';
import { sha256 } from '../../src/adapters/digest.js';
import { clis } from '../support/cli.js';
import { scratchFolders } from '../support/folders.js';
import { localServers } from '../support/local-server.js';
import { cluster, node, refusalOf, Workplace } from './support.js';

const [scratch, serve, newCli] = [scratchFolders(), localServers(), clis()];
const LONGHORN = '613e1592b2da41ae5e265e8789429f22e121aab91cb4deb6bc3c0b6262961245';
const NAMES = ['siderolabs/iscsi-tools', 'siderolabs/util-linux-tools', 'siderolabs/i915', 'rpi_generic'];

const usual = process.env['FIRSTBOOT_IMAGE_FACTORY'];
afterAll(() => void (process.env['FIRSTBOOT_IMAGE_FACTORY'] = usual));

/** Also the factory of the settings, so that no call can go to the public one. */
async function localFactory(owner = '') {
  const state = { told: [] as string[], down: false };
  const host = await serve(
    createServer((request, response) => {
      void textOf(request).then((body) => {
        if (state.down) return response.writeHead(503).end();
        if (request.url === '/schematics') state.told.push(body);
        if (request.url === '/schematics')
          return response.writeHead(201).end(JSON.stringify({ id: sha256(owner + body) }));
        if (!/^\/version\/v1\.12\.[67]\/(extensions|overlays)\/official$/.test(request.url ?? ''))
          return response.writeHead(404).end();
        return response.end(JSON.stringify(NAMES.map((name) => ({ name }))));
      });
    }),
  );
  process.env['FIRSTBOOT_IMAGE_FACTORY'] = `http://${host}`;
  return Object.assign(state, { host, url: `http://${host}` });
}

test('prepare tells a private factory of a new image, and needs it for nothing else', async () => {
  const [factory, place] = [await localFactory(), await Workplace.withBundle(scratch())];
  place.write(
    'schematic.yaml',
    'customization:\n  systemExtensions:\n    officialExtensions: [siderolabs/iscsi-tools]\n',
  );
  const file = { imageFactory: factory.url, schematic: 'schematic.yaml', extensions: ['util-linux-tools'] };
  await place.prepare(cluster(file));
  expect(factory.told.map((it) => sha256(it))).toEqual([LONGHORN]);
  expect((await place.config('cp1'))[0]).toHaveProperty(
    'machine.install.image',
    `${factory.host}/metal-installer/${LONGHORN}:v1.12.6`,
  );

  factory.down = true;
  await place.prepare(cluster({ ...file, nameservers: ['192.0.2.53'] }));
  const refusal = await refusalOf(place.prepare(cluster({ ...file, talosVersion: 'v1.12.7' })));
  expect(refusal.message).toContain(`${factory.host} answered with HTTP 503`);
  expect(await place.text('nodes/cp1', 'config')).toContain(':v1.12.6');
});

test.each<[string, object, RegExp]>([
  [
    '',
    { extensions: ['i915-ucode', 'iscsi-tool'] },
    /yaml:\d+:\d+: extensions\[1\] names siderolabs\/iscsi-tool, .* Did you mean "siderolabs\/iscsi-tools"\?/,
  ],
  [
    '',
    { overlay: { image: 'siderolabs/sbc-raspberrypi', name: 'rpi4' } },
    /overlay names rpi4, which .* does not have for Talos v1.12.6/,
  ],
  [
    'owner: a\n',
    { kernelArgs: ['noapic'] },
    /kernelArgs comes to the schematic [0-9a-f]{64}, but .* calls it [0-9a-f]{64}/,
  ],
])('a factory (%j) that would not build %j stops prepare', async (owner, fields, message) => {
  await localFactory(owner);
  const place = await Workplace.withBundle(scratch());
  const { problems } = await refusalOf(place.prepare(cluster(fields)));
  expect(problems.map((it) => it.message)).toEqual([expect.stringMatching(message)]);
  expect(await place.keys()).toEqual(['secrets']);
});

test('image prints what each node boots, once the factory knows it', async () => {
  const factory = await localFactory();
  const cli = newCli({ FIRSTBOOT_IMAGE_FACTORY: factory.url });
  const nodes = [
    node('cp1', { extensions: ['iscsi-tools', 'util-linux-tools'], secureBoot: true }),
    node('w1', { overlay: { image: 'siderolabs/sbc-raspberrypi', name: 'rpi_generic' } }),
  ];
  cli.write('cluster.yaml', stringify(cluster({ imageFactory: factory.url, nodes })));
  const asset = `${LONGHORN}/v1.12.6/metal-amd64-secureboot`;
  expect((await cli.run(['image', '--json'])).json().images).toEqual([
    {
      nodes: ['cp1'],
      schematic: LONGHORN,
      iso: `${factory.url}/image/${asset}.iso`,
      pxe: `${factory.url}/pxe/${asset}`,
      installer: `${factory.host}/metal-installer-secureboot/${LONGHORN}:v1.12.6`,
    },
    expect.objectContaining({
      nodes: ['w1'],
      disk: expect.stringMatching(/ee21ef4a\w+\/v1.12.6\/metal-arm64.raw.xz$/),
    }),
  ]);
  expect(factory.told).toHaveLength(2);

  factory.down = true;
  expect(await cli.run(['image', 'cp1'])).toMatchObject({ code: 3, stdout: expect.not.stringContaining('w1') });
});
