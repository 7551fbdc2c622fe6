import { describe, expect, test } from '@jest/globals';
import { matchDiskExpression } from '../../src/adapters/talos/disk-expression.js';
import { factsOf } from '../../src/domain/config/facts.js';
import { contentsOf, describeContents, discoveredVolumeSchema } from '../../src/domain/preflight/disk-contents.js';
import { diskSchema } from '../../src/domain/preflight/disks.js';
import { judgeMachine } from '../../src/domain/preflight/machine.js';

const GIB = 2 ** 30;
const SSD = { dev_path: '/dev/sda', size: 100 * GIB, serial: 'S1', wwid: 'naa.1', transport: 'sata' };
const STICK = { dev_path: '/dev/sdb', size: 16e9, serial: 'U1', transport: 'usb' };
const SHOWN = { erase: '/dev/sda', disk: { serial: 'S1', wwid: 'naa.1', sizeBytes: 100 * GIB } };

function judge(disks: object[], { node = {}, install = { disk: '/dev/sda' } as object, systemDisk = '' } = {}) {
  const machine = {
    at: '192.0.2.11',
    identity: { macs: [], certFingerprint: '' },
    talosVersion: 'v1.12.6',
    disks: disks.map((disk) => diskSchema.parse(disk)),
    image: { extensions: [], otherAdditions: [] },
    systemDisk: systemDisk || undefined,
  };
  const facts = factsOf([{ machine: { install } }]);
  const verdict = judgeMachine({ name: 'cp1', address: machine.at, ...node }, facts, machine, matchDiskExpression);
  return verdict.problems.map(({ type, message }) => `${type}: ${message}`).join('\n');
}

describe('an approval', () => {
  const node = { approved: SHOWN };
  const install = { diskSelector: { type: 'ssd' } };

  test('holds for the disk that was shown, also at another path', () => {
    expect(judge([SSD], { node })).toBe('');
    expect(judge([{ ...SSD, dev_path: '/dev/sdc' }], { node, install })).toBe('');
  });

  test.each([{ serial: 'S2' }, { serial: '' }, { wwid: 'naa.2' }, { size: 100 * GIB + 512 }])(
    'does not hold for a disk with %j at the same path',
    (other) => {
      expect(judge([{ ...SSD, ...other }], { node })).toMatch(
        /^InstallDiskProblem: .*another disk at \/dev\/sda .* than the plan showed \(serial S1, WWID naa.1, /,
      );
    },
  );

  test('of a disk without serial and WWID holds only at its path', () => {
    const approved = { erase: '/dev/sda', disk: { serial: '', wwid: '', sizeBytes: SSD.size } };
    const bare = { ...SSD, serial: '', wwid: '' };
    expect(judge([bare], { node: { approved } })).toBe('');
    expect(judge([{ ...bare, dev_path: '/dev/sdc' }], { node: { approved }, install })).toContain('erases /dev/sda');
  });

  test('that names only a path holds for whichever disk is there', () => {
    expect(judge([SSD], { node: { approved: { erase: '/dev/sda' } } })).toBe('');
  });

  test('to keep a system disk neither erases it nor holds for another one', () => {
    const kept = { approved: { ...SHOWN, erase: null, configure: true } };
    expect(judge([SSD], { node: kept, systemDisk: '/dev/sda' })).toBe('');
    expect(judge([SSD], { node: kept })).toContain('erases no disk');
    expect(judge([{ ...SSD, serial: 'S2' }], { node: kept, systemDisk: '/dev/sda' })).toContain('another disk');
  });
});

test('a disk under 6 GiB is refused, with or without Talos on it', () => {
  expect(judge([{ ...SSD, size: 6 * GIB }])).toBe('');
  for (const systemDisk of ['', '/dev/sda'])
    expect(judge([{ ...SSD, size: 6 * GIB - 1 }], { systemDisk })).toMatch(/^InstallDiskProblem: .*smaller than/);
});

describe('a machine that has Talos already', () => {
  test.each([STICK, { ...STICK, transport: 'sata' }])('is refused if that is on another disk: $transport', (other) => {
    expect(judge([SSD, other], { systemDisk: '/dev/sdb', node: { allowDisk: ['usb'] } })).toMatch(
      /^InstallDiskProblem: .*already has Talos on \/dev\/sdb .*its config names \/dev\/sda/,
    );
  });

  test('needs allowDisk to stay on a stick', () => {
    const options = { systemDisk: '/dev/sdb', install: { disk: '/dev/sdb' } };
    expect(judge([SSD, STICK], options)).toContain('a USB disk');
    expect(judge([SSD, STICK], { ...options, node: { allowDisk: ['usb'] } })).toBe('');
  });

  test('is taken if its config names a disk that it does not have, as the default does in a cloud', () => {
    expect(judge([{ ...SSD, dev_path: '/dev/nvme0n1' }], { systemDisk: '/dev/nvme0n1' })).toBe('');
  });
});

describe('what a disk holds', () => {
  const contents = (name: string, labels: string[]) =>
    contentsOf(
      '/dev/sda',
      [
        { dev_path: '/dev/sda', size: 1e11, name },
        { dev_path: '/dev/sdaa1', parent_dev_path: '/dev/sdaa', size: 1e9, name: 'xfs' },
        ...labels.map((partition_label, index) => ({
          dev_path: `/dev/sda${index + 1}`,
          parent_dev_path: '/dev/sda',
          size: 1e9,
          name: 'xfs',
          partition_label,
          partition_index: index + 1,
        })),
      ].map((volume) => discoveredVolumeSchema.parse(volume)),
    );

  test.each([
    ['', [], 'nothing'],
    ['gpt', [], 'nothing'],
    ['zfs', [], 'data'],
    ['gpt', ['EFI', ''], 'data'],
    ['gpt', ['EFI', 'BIOS', 'BOOT', 'META', 'STATE'], 'talos'],
    ['gpt', ['EFI', 'META', 'EPHEMERAL'], 'talos-data'],
    ['gpt', ['EFI', 'META', 'ETCD'], 'talos-data'],
    ['gpt', ['EFI', 'META', 'u-local'], 'talos-data'],
    ['gpt', ['EPHEMERAL'], 'talos-data'],
  ])('%j with the partitions %j is %s', (name, labels, holds) => {
    expect(contents(name, labels).holds).toBe(holds);
  });

  test('is unknown, not nothing, where the machine has not probed it', () => {
    expect(contentsOf('/dev/sda', []).holds).toBe('unknown');
  });

  test("names a user's volume however many partitions come before it", () => {
    const labels = ['EFI', 'BIOS', 'BOOT', 'META', 'STATE', 'EPHEMERAL', 'u-a', 'u-b', 'u-c', 'other', 'r-d'];
    const { volumes, more } = contents('gpt', labels);
    expect([volumes.map(({ label }) => label), more]).toEqual([labels.filter((it) => it !== 'other'), 1]);
  });

  test('is told in few words, and without control characters', () => {
    const text = describeContents(contents('gpt', ['\u001b[2Jroot\n', ...Array<string>(127).fill('p')]));
    expect(text).toMatch(/^data \(\?\?2Jroot\? xfs 1 GB, (p xfs 1 GB, ){7}120 more\)$/);
  });
});
