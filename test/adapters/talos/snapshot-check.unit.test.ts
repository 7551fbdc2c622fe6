import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { SnapshotCheck } from '../../../src/adapters/talos/snapshot-check.js';
import { snapshotChunks } from '../../../src/simulator/snapshot.js';

const RUNS = { seed: 1, numRuns: 300 };
const file = Buffer.concat([...snapshotChunks('{}', 0)]);
const offset = fc.nat(file.length - 1);
const nearAnEnd = fc.oneof(
  offset,
  fc.nat(40),
  fc.nat(40).map((back) => file.length - back),
);

function verdictOf(bytes: Buffer, cuts: number[] = []) {
  const check = new SnapshotCheck();
  const starts = [0, ...cuts.toSorted((a, b) => a - b)];
  for (const [index, start] of starts.entries()) check.add(bytes.subarray(start, starts[index + 1]));
  return check.verdict;
}

test('a snapshot is whole however it is split into chunks', () => {
  const whole = { whole: true, bytes: file.length, hash: file.subarray(-32).toString('hex') };
  fc.assert(
    fc.property(fc.array(nearAnEnd), (cuts) => expect(verdictOf(file, cuts)).toEqual(whole)),
    RUNS,
  );
});

test('a snapshot that is cut, or has one bit changed, is not whole', () => {
  fc.assert(
    fc.property(offset, (at) => {
      const changed = Buffer.from(file);
      changed.writeUInt8(file.readUInt8(at) ^ 1, at);
      expect([verdictOf(file.subarray(0, at)).whole, verdictOf(changed).whole]).toEqual([false, false]);
    }),
    RUNS,
  );
  expect(verdictOf(file.subarray(0, 4096 + 32)).whole).toBe(false);
});
