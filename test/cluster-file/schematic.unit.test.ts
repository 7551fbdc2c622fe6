import { describe, expect, test } from '@jest/globals';
import { stringify } from 'yaml';
import { errorsInClusterFile, parseClusterFile } from '../../src/cluster-file/read.js';
import { type Definition, schematicOf } from '../../src/cluster-file/schematic.js';
import { cluster, node } from '../prepare/support.js';

const LONGHORN = '613e1592b2da41ae5e265e8789429f22e121aab91cb4deb6bc3c0b6262961245';
const PI = { image: 'siderolabs/sbc-raspberrypi', name: 'rpi_generic' };

describe('the id of a schematic', () => {
  test.each<[Definition, string]>([
    [{}, '376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba'],
    [
      {
        customization: {
          extraKernelArgs: [],
          systemExtensions: {},
          secureboot: { includeWellKnownCertificates: false },
        },
      },
      '376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba',
    ],
    [
      { customization: { extraKernelArgs: ['noapic', 'nolapic'] } },
      '9cba8e32753f91a16c1837ab8abf356af021706ef284aef07380780177d9a06c',
    ],
    [
      { customization: { meta: [{ value: 'foo', key: 10 }] } },
      'd308a2a5ee2277bed5fbaa104fcbc8d59122abfa737df987a95b4ca763459a7f',
    ],
    [
      { overlay: { name: PI.name, image: PI.image } },
      'ee21ef4a5ef808a9b7484cc0dda0f25075021691c8c09a276591eedb638ea1f9',
    ],
    [
      { customization: { secureboot: { includeWellKnownCertificates: true } } },
      'fa8e05f142a851d3ee568eb0a8e5841eaf6b0ebc8df9a63df16ac5ed2c04f3e6',
    ],
    [
      { customization: { diskImage: { sectorSize: 4096 } } },
      '92833e9ddd9bb9e11b2464fa5525429f01866306d52ebd882ee08d7918f6d1ea',
    ],
    [
      {
        customization: {
          systemExtensions: { officialExtensions: ['siderolabs/iscsi-tools', 'siderolabs/util-linux-tools'] },
        },
      },
      LONGHORN,
    ],
  ])("is the factory's for %j", (definition, id) => {
    expect(schematicOf(definition).id).toBe(id);
  });
});

test("a schematic's texts are quoted and indented as by Go's yaml v4.0.0", () => {
  const { text } = schematicOf({
    overlay: { ...PI, options: { b10: 1, b9: 'a\nb' } },
    customization: { extraKernelArgs: ['-console', 'a: b', '1e3', 'on'], meta: [{ key: 0, value: 'a\n\nb\n' }] },
  });
  expect(text).toContain('    options:\n        b9: |-\n            a\n            b\n        b10: 1\n');
  expect(text).toContain(`        - -console\n        - 'a: b'\n        - "1e3"\n        - "on"\n`);
  expect(text).toContain('        - key: 0\n          value: |\n            a\n\n            b\n');
});

describe('the image of a node', () => {
  const schematics = (fields: object): unknown[] => {
    const { content } = parseClusterFile(stringify(cluster(fields)), 'cluster.yaml');
    return content.nodes.map((it) => it.installImage ?? it.schematic ?? content.schematic);
  };

  test('adds up the extensions of the cluster, the role, the groups and the node, each once', () => {
    const [cp1, w1, w2, w3] = schematics({
      extensions: ['iscsi-tools'],
      roles: { worker: { extensions: ['siderolabs/iscsi-tools'] } },
      groups: { storage: { extensions: ['siderolabs/util-linux-tools'] } },
      nodes: [
        node('cp1'),
        node('w1', { groups: ['storage'] }),
        node('w2', { extensions: 'util-linux-tools' }),
        node('w3'),
      ],
    });
    expect([w1, w2, w3]).toEqual([LONGHORN, LONGHORN, cp1]);
    expect(cp1).not.toBe(LONGHORN);
  });

  test('adds extensions to a schematic that is a map, and lets an image replace both', () => {
    const schematic = { customization: { systemExtensions: { officialExtensions: ['siderolabs/iscsi-tools'] } } };
    const nodes = [node('cp1', { extensions: ['util-linux-tools'] }), node('w1', { installImage: 'example.com/own' })];
    expect(schematics({ schematic, nodes })).toEqual([LONGHORN, 'example.com/own']);
  });

  test('takes kernel arguments and an overlay', () => {
    const nodes = [node('cp1', { overlay: PI }), node('w1', { kernelArgs: ['noapic', 'nolapic'] })];
    expect(schematics({ nodes })).toEqual([expect.stringMatching(/^ee21ef4a/), expect.stringMatching(/^9cba8e32/)]);
  });

  test('refuses extensions that an id would lose', () => {
    const text = stringify(
      cluster({
        schematic: LONGHORN,
        groups: { gpu: { extensions: ['i915'] } },
        nodes: [node('cp1', { groups: ['gpu'] })],
      }),
    );
    expect(errorsInClusterFile(text, 'cluster.yaml')).toEqual([
      expect.stringMatching(
        /^cluster.yaml:\d+:\d+: groups.gpu.extensions cannot be added to schematic, whose content is not known/,
      ),
    ]);
  });
});
