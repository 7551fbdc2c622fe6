// A node's gRPC replies, written field by field with the numbers of Talos's API.
import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import protobuf from 'protobufjs';
import {
  decodeBootId,
  decodeDirectory,
  decodeMembers,
  decodeService,
  decodeStatus,
} from '../../../src/adapters/talos/grpc-replies.js';
import { decodeResources } from '../../../src/adapters/talos/grpc-resources.js';
import { RUNS } from './support.js';

const field = (number: number, ...content: (Uint8Array | string)[]): Uint8Array =>
  protobuf.Writer.create()
    .uint32(number * 8 + 2)
    .bytes(Buffer.concat(content.map((part) => Buffer.from(part))))
    .finish();
const varint = (number: number, value: bigint): Uint8Array =>
  protobuf.Writer.create()
    .uint32(number * 8)
    .uint64(String(value))
    .finish();

function framed(...fields: Uint8Array[]): Buffer {
  const message = Buffer.concat(fields);
  const header = Buffer.alloc(5);
  header.writeUInt32BE(message.length, 1);
  return Buffer.concat([header, message]);
}

const BOOT_ID = '0b6f2a52-7c1e-4f0a-9d3b-5e8a1c2d4f60';
const FAILURE = field(1, field(2, 'rpc error: code = Unavailable desc = down'));
const member = (id: bigint, hostname: string) => field(3, varint(2, id), field(3, hostname));
/** What each reader reads, as the fields of one message, and whether a unary reply wraps them. */
const SAMPLES = [
  ['boot id', decodeBootId, [field(2, `${BOOT_ID}\n`)], false],
  ['directory', decodeDirectory, [field(9, '.')], false],
  ['service', decodeService, [field(2, field(1, 'etcd'), field(2, 'Preparing'))], true],
  ['member list', decodeMembers, [member(1n, 'cp1')], true],
  ['status', decodeStatus, [field(2, varint(4, 1n), varint(10, 1n))], true],
] as const;

describe.each(SAMPLES)('a %s', (_what, decode, fields, unary) => {
  const reply = (...content: Uint8Array[]) => (unary ? framed(field(1, ...content)) : framed(...content));

  test('decodes whole, and not at all when it is cut short', () => {
    const body = reply(...fields);
    expect(decode(body)).toBeDefined();
    for (let length = 0; length < body.length; length++) expect(decode(body.subarray(0, length))).toBeUndefined();
  });

  test('is unknown when the message carries a failure', () => {
    expect([decode(reply(FAILURE)), decode(reply(FAILURE, ...fields))]).toEqual([undefined, undefined]);
  });

  test('is read past a field that a later Talos adds', () => {
    expect(decode(reply(...fields, field(99, 'new')))).toEqual(decode(reply(...fields)));
  });
});

test('a directory is empty only when it lists itself, with no error and nothing more', () => {
  const [itself, entry] = [framed(field(9, '.')), framed(field(9, 'member'))];
  const listings = [
    [itself],
    [itself, entry],
    [entry],
    [itself, framed()],
    [framed(field(7, 'denied'), field(9, '.'))],
  ];
  expect(listings.map((frames) => decodeDirectory(Buffer.concat(frames)))).toEqual([
    'empty',
    'data',
    undefined,
    undefined,
    undefined,
  ]);
});

test('a boot id may come in pieces', () => {
  const pieces = [BOOT_ID.slice(0, 7), BOOT_ID.slice(7), '\n'].map((piece) => framed(field(2, piece)));
  expect(decodeBootId(Buffer.concat(pieces))).toBe(BOOT_ID);
});

test('a member id keeps all 64 bits, as 16 hex digits', () => {
  const property = fc.property(fc.bigInt(1n, 2n ** 64n - 1n), (id) => {
    const [decoded] = decodeMembers(framed(field(1, member(id, ''))))!;
    expect([decoded!.id.length, BigInt(`0x${decoded!.id}`)]).toEqual([16, id]);
  });
  fc.assert(property, RUNS);
});

test('no members, a hostname that is none, an unknown state or a second answer is unknown', () => {
  const one = field(1, member(1n, 'cp1'));
  expect([
    decodeMembers(framed(field(1))),
    decodeMembers(framed(field(1, member(1n, 'cp1\u001b[2J')))),
    decodeMembers(framed(one, one)),
    decodeMembers(Buffer.concat([framed(one), framed(one)])),
    decodeService(framed(field(1, field(2, field(1, 'etcd'), field(2, 'Dreaming'))))),
  ]).toEqual(Array.from({ length: 5 }));
});

test('resources decode whole, and not at all when they end within a message', () => {
  const resource = fc.record({
    id: fc.string({ minLength: 1 }),
    spec: fc.record({ text: fc.string(), flag: fc.boolean() }),
  });
  const property = fc.property(fc.array(resource, { minLength: 1, maxLength: 3 }), fc.nat(), (resources, seed) => {
    const frames = resources.map(({ id, spec }) =>
      framed(field(1, field(1, field(3, id)), field(2, field(2, JSON.stringify(spec))))),
    );
    const body = Buffer.concat(frames);
    expect(decodeResources(body)).toEqual(resources);
    expect(decodeResources(body.subarray(0, body.length - 1 - (seed % (frames.at(-1)!.length - 1))))).toBeUndefined();
  });
  fc.assert(property, RUNS);
});

test('noise is never an answer', () => {
  const noise = fc
    .uint8Array({ minLength: 1 })
    .chain((bytes) => fc.constantFrom(Buffer.from(bytes), Buffer.from([0, 0, 0, 0, bytes.length, ...bytes])));
  const readers = [decodeResources, ...SAMPLES.map(([, decode]) => decode)];
  fc.assert(
    fc.property(noise, (body) => readers.every((decode) => decode(body) === undefined)),
    RUNS,
  );
});
