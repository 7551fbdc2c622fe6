// Reads a node's state over gRPC. Each request is the one that talosctl would send.
import protobuf from 'protobufjs';
import { certificatesIn } from '../credentials/certificates.js';
import { fault } from './faults.js';
import {
  decodeBootId,
  decodeDirectory,
  decodeFile,
  decodeMembers,
  decodeService,
  decodeStatus,
} from './grpc-replies.js';
import { resourceReader } from './grpc-resources.js';
import { Grpc } from './grpc.js';
import { type Answer, BOOT_ID_FILE, ETCD_DIRECTORY, type NodeReader, type Target } from './port.js';

const { root } = protobuf.parse(`
  syntax = "proto3";
  message Read { string path = 1; }
  message List { string root = 1; int32 depth = 3; }
  message ServiceList {}
  message EtcdMemberList { bool local = 1; }
  message EtcdStatus {}
`);

export function grpcReader(grpc = new Grpc()): NodeReader {
  function asking<T>(method: string, fields: object, decode: (body: Buffer) => T | undefined) {
    const request = root.lookupType(method).encode(fields).finish();
    return (target: Target): Promise<Answer<T>> => grpc.ask(target, method, request, decode);
  }

  const service = asking('ServiceList', {}, decodeService);
  return {
    read: resourceReader(grpc),
    bootId: asking('Read', { path: BOOT_ID_FILE }, decodeBootId),
    certificates: (target, path) => asking('Read', { path }, (body) => certificatesIn(decodeFile(body)))(target),
    async etcdService(target) {
      const answer = await service(target);
      if (!answer.ok) return answer;
      return answer.value === 'unregistered' ? fault('not-found') : { ok: true, value: answer.value };
    },
    etcdDirectory: asking('List', { root: ETCD_DIRECTORY, depth: 1 }, decodeDirectory),
    // Otherwise the node may ask a peer, and two clusters could look like one.
    etcdMembers: asking('EtcdMemberList', { local: true }, decodeMembers),
    etcdStatus: asking('EtcdStatus', {}, decodeStatus),
  };
}
