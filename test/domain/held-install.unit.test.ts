import { describe, expect, test } from '@jest/globals';
import { bootedImageOf } from '../../src/activities/resources.js';
import { matchDiskExpression } from '../../src/adapters/talos/disk-expression.js';
import { factsOf } from '../../src/domain/config/facts.js';
import { contentsOf, discoveredVolumeSchema } from '../../src/domain/preflight/disk-contents.js';
import { diskSchema } from '../../src/domain/preflight/disks.js';
import { judgeMachine } from '../../src/domain/preflight/machine.js';
import { PLAIN_SCHEMATIC } from '../../src/domain/upgrade/installer.js';
import { schematicsToCompare } from '../../src/domain/preflight/booted-image.js';

const [BOOTED, OTHER] = ['a'.repeat(64), 'b'.repeat(64)];
const installerOf = (id: string): string => `factory.talos.dev/metal-installer/${id}:v1.12.6`;
const RESET = ['EFI', 'BIOS', 'BOOT', 'META'];
const USER_VOLUMES = ['u-a', 'u-b', 'u-c', 'u-d', 'r-e'];

/** `labels` are those of the disk's partitions, or null where it was not probed. */
function machineWith(labels: string[] | null, layers: object[] = []) {
  const partitions = labels?.map((partition_label, partition_index) => ({
    dev_path: `/dev/sda${partition_index}`,
    parent_dev_path: '/dev/sda',
    partition_label,
    partition_index,
  }));
  const volumes = partitions ? [{ dev_path: '/dev/sda' }, ...partitions] : [];
  const discovered = volumes.map((it) => discoveredVolumeSchema.parse({ size: 1e9, ...it }));
  return {
    at: '192.0.2.11',
    identity: { macs: [], certFingerprint: '' },
    talosVersion: 'v1.12.6',
    disks: [
      { ...diskSchema.parse({ dev_path: '/dev/sda', size: 1e11 }), contents: contentsOf('/dev/sda', discovered) },
    ],
    systemDisk: labels?.includes('META') ? '/dev/sda' : undefined,
    image: bootedImageOf({
      version: [{ id: 'version', spec: { version: 'v1.12.6' } }],
      extensions: layers.map((metadata) => ({ id: '0', spec: { metadata } })),
      platform: [],
      securityState: [],
    }),
  };
}

function judge(machine: object, { node = {}, image = undefined as string | undefined, options = {} } = {}): string {
  const facts = factsOf([{ machine: { install: { disk: '/dev/sda', image } } }]);
  const { problems } = judgeMachine(
    { name: 'cp1', address: '192.0.2.11', ...node },
    facts,
    machine,
    matchDiskExpression,
    options,
  );
  return problems.map(({ type, message }) => `${type}: ${message}`).join('\n');
}

describe('an install disk', () => {
  test.each<[string, string[] | null, byDefault: boolean, inReplace: boolean]>([
    ['nothing', [], false, false],
    ['Talos as a reset leaves it', RESET, false, false],
    ['Talos and user volumes, as a reset leaves them', [...RESET, ...USER_VOLUMES], false, false],
    ["an earlier node's data", [...RESET, 'STATE', 'EPHEMERAL'], true, false],
    ["an earlier node's data behind many volumes", [...RESET, ...USER_VOLUMES, 'ETCD'], true, false],
    ['EPHEMERAL alone', ['EPHEMERAL'], true, false],
    ['another system', ['EFI', 'root'], true, true],
    ['what could not be read', null, true, true],
  ])('with %s', (_, labels, byDefault, inReplace) => {
    const machine = machineWith(labels);
    const held = (more?: object): boolean => judge(machine, more).startsWith('DiskHoldsData');
    expect([held(), held({ options: { erasesTalosData: true } })]).toEqual([byDefault, inReplace]);
    expect(held({ node: { allowDisk: ['usb'] } })).toBe(byDefault);
    expect(judge(machine, { node: { allowDisk: ['data'] } })).toBe('');
  });
});

describe('a booted image', () => {
  const ISCSI = { name: 'iscsi-tools', version: 'v0.2.0' };
  const schematic = (extraInfo?: string, version = BOOTED) => ({ name: 'schematic', version, extraInfo });
  const withIscsi = machineWith([], [ISCSI, schematic('customization: {}')]);

  test.each([undefined, 'ghcr.io/siderolabs/installer:v1.12.6', installerOf(PLAIN_SCHEMATIC)])(
    'loses its extensions with the plain installer %s',
    (image) => expect(judge(withIscsi, { image })).toMatch(/lacks: the extension iscsi-tools\.$/),
  );

  test("is taken with its own schematic, the user's own image, an acknowledgement, or no install", () => {
    expect(judge(withIscsi, { image: installerOf(BOOTED) })).toBe('');
    expect(judge(withIscsi, { image: 'example.com/mine:v1.12.6' })).toBe('');
    expect(judge(withIscsi, { options: { acknowledged: ['extensions-lost'] } })).toBe('');
    expect(judge({ ...withIscsi, systemDisk: '/dev/sda' })).toBe('');
  });

  test('that adds nothing to an installer is taken with any', () => {
    for (const layer of [schematic(undefined, PLAIN_SCHEMATIC), schematic('customization: {meta: [{key: 10}]}')])
      expect(judge(machineWith([], [layer]))).toBe('');
  });

  test("is held where its schematic's text or its extensions cannot be read", () => {
    expect(judge(machineWith([], [schematic()]))).toContain('whatever else its schematic adds');
    expect(judge(machineWith([], [{ name: '\u001b' }]))).toContain('extensions that it does not name');
  });

  test('is taken with another schematic only if the Image Factory shows that nothing is lost', () => {
    const image = installerOf(OTHER);
    const verdictWith = (other: string[] | undefined): string => {
      expect(schematicsToCompare(withIscsi.image, image)).toContain(OTHER);
      const extensions = new Map(other && [[OTHER, other]]);
      return judge(withIscsi, { image, options: { extensions } });
    };
    expect(verdictWith(['zfs', 'iscsi-tools'])).toBe('');
    expect(verdictWith(['zfs'])).toContain('installer lacks: the extension iscsi-tools');
    expect(verdictWith(undefined)).toContain('installer may lack: the extension iscsi-tools');
  });
});
