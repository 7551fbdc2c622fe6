// How current one member's copy of etcd is. It answers without quorum too.
import protobuf from 'protobufjs';
import { z } from 'zod';
import { hexId, onlyAnswer, succeeded } from './grpc-replies.js';
import type { Grpc } from './grpc.js';
import type { Answer, AuthenticatedTarget, EtcdStatus } from './port.js';
import { statusOf } from './values.js';

const ALARMS = ['NOSPACE', 'CORRUPT'] as const;

export interface EtcdProgress extends EtcdStatus {
  /** The member's snapshot holds every write up to this index. */
  appliedIndex: number;
  raftIndex: number;
  raftTerm: number;
  /** About the size of its snapshot. */
  dbSizeBytes: number;
  /** Such as 3.6.0. No older minor version of etcd opens its data. */
  storageVersion: string | undefined;
  /** Raised on any member, as far as this one knows. */
  alarms: (typeof ALARMS)[number][];
}

export interface EtcdProgressCalls {
  /** Hangs until the time limit while the node's etcd is not running. */
  etcdProgress(target: AuthenticatedTarget): Promise<Answer<EtcdProgress>>;
}

const { root } = protobuf.parse(`
  syntax = "proto3";
  message Reply { repeated Statuses messages = 1; }
  message Metadata { string error = 2; }
  message Statuses { Metadata metadata = 1; Status status = 2; }
  message Status {
    int64 dbSizeBytes = 2; uint64 leader = 4; uint64 raftIndex = 5; uint64 raftTerm = 6; uint64 appliedIndex = 7;
    repeated string errors = 8; bool learner = 9; uint64 id = 10; string storage = 11;
  }
`);

const count = z.string().transform(Number);
const status = z
  .object({
    id: hexId,
    leader: hexId,
    learner: z.boolean(),
    appliedIndex: count,
    raftIndex: count,
    raftTerm: count,
    dbSizeBytes: count,
    storage: z.string(),
    errors: z.array(z.string()),
  })
  .transform(({ id, leader, learner, storage, errors, ...counts }): EtcdProgress => ({
    ...statusOf({ id, leader, learner }),
    ...counts,
    storageVersion: /^\d{1,3}\.\d{1,3}\.\d{1,3}$/.exec(storage)?.[0],
    alarms: ALARMS.filter((alarm) => errors.some((error) => error.includes(`alarm:${alarm}`))),
  }));
const progressIn = onlyAnswer(root.lookupType('Reply'), succeeded.extend({ status }));

export function etcdProgressCalls(grpc: Grpc): EtcdProgressCalls {
  return {
    etcdProgress: (target) => grpc.ask(target, 'EtcdStatus', new Uint8Array(), (body) => progressIn(body)?.status),
  };
}
