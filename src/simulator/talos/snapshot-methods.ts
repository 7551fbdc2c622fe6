import { createReadStream } from 'node:fs';
import { save } from '../kubernetes/saved.js';
import type { Faults } from '../options.js';
import { readUpload, snapshotChunks } from '../snapshot.js';
import { localEtcd } from './etcd-methods.js';
import { ADMIN, controlPlaneConfig, OPERATOR, type Method } from './method.js';
import { Status } from './status.js';

const MESSAGE_BYTES = 1024;

/** Either way the stream ends well, as it does when etcd fails in the middle. */
async function* damaged(
  chunks: Iterable<Buffer> | AsyncIterable<Buffer>,
  how: Faults['snapshot'],
): AsyncGenerator<Buffer> {
  let first = true;
  for await (const chunk of chunks) {
    if (how === 'cut') return yield chunk.subarray(0, -MESSAGE_BYTES);
    if (how === 'corrupt' && first) chunk.writeUInt8(chunk.readUInt8(chunk.length - 1) ^ 1, chunk.length - 1);
    first = false;
    yield chunk;
  }
}

export const etcdSnapshot: Method = {
  name: 'EtcdSnapshot',
  shape: 'stream',
  request: 'Empty',
  reply: 'Data',
  roles: [...OPERATOR, 'os:etcd:backup'],
  async handle(context) {
    const { cluster } = await localEtcd(context, 'etcd snapshot');
    const { etcd, faults } = context.machine;
    const chunks = cluster.snapshotFile
      ? createReadStream(cluster.snapshotFile)
      : snapshotChunks(etcd.stale?.state ?? save(cluster.kubernetes), cluster.dbSize);
    for await (const chunk of damaged(chunks, faults.snapshot)) {
      await context.sendBytes(chunk, MESSAGE_BYTES);
      etcd.snapshotBytesSent += chunk.length;
      if (faults.snapshot === 'stalls') for (;;) await context.sleep(1000);
    }
  },
};

/** Nothing checks the file, or whether etcd is running. */
export const etcdRecover: Method = {
  name: 'EtcdRecover',
  shape: 'enveloped',
  request: 'Data',
  uploads: true,
  reply: 'Bare',
  roles: ADMIN,
  describe: () => ({ changing: true }),
  async handle({ machine, upload, call, send }) {
    if (!machine.servicesUp) throw new Status('FailedPrecondition', 'etcd service is not ready for recovery yet');
    controlPlaneConfig(machine, 'etcd recover');
    machine.etcd.upload = undefined;
    if (machine.faults.diskFull)
      throw new Status('Unknown', 'error writing snapshot: write /var/lib/etcd.snapshot: no space left on device');
    machine.etcd.upload = await readUpload(upload);
    call.sha256 = machine.etcd.upload.sha256;
    send({});
  },
};
