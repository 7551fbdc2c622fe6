// What Talos tells only in its logs: the kernel's, which its own and the installer's lines go to, and a container's.
import { text } from '../data.js';
import { STATIC_PODS } from '../kubelet.js';
import { READER, type Method } from './method.js';
import { Status } from './status.js';

const POLL_MS = 20;

export class KernelLog {
  readonly lines: Buffer[] = [];
  readonly followers = new Set<(line: Buffer) => void>();

  add(message: string): void {
    const line = Buffer.from(`user: warning: [${new Date().toISOString()}]: ${message}\n`);
    this.lines.push(line);
    for (const follower of this.followers) follower(line);
  }
}

export const dmesg: Method = {
  name: 'Dmesg',
  shape: 'stream',
  request: 'DmesgRequest',
  reply: 'Data',
  roles: READER,
  async handle({ machine: { log }, request, send, sleep }) {
    const follower = (bytes: Buffer): void => send({ bytes });
    if (!request['tail']) log.lines.forEach(follower);
    log.followers.add(follower);
    try {
      while (request['follow']) await sleep(POLL_MS);
    } finally {
      log.followers.delete(follower);
    }
  },
};

/** The kubelet logs as JSON, and a control plane's component prints its usage before its error. */
export const logs: Method = {
  name: 'Logs',
  shape: 'stream',
  request: 'LogsRequest',
  reply: 'Data',
  roles: READER,
  describe: (request) => ({ subject: text(request, 'id') }),
  handle({ machine: { kubelet, hostname }, request, send }) {
    const id = text(request, 'id');
    const inCri = text(request, 'namespace') === 'k8s.io' && request['driver'] === 1;
    const pod = STATIC_PODS.find((it) => inCri && id === `kube-system/${it}-${hostname.toLowerCase()}:${it}`);
    if (!pod && id !== 'kubelet') throw new Status('Unknown', `container "${id}" not found`);
    const error = kubelet.errorOf(pod ?? 'kubelet');
    const lines = pod
      ? ['Usage:', `  ${pod} [flags]`, error && `Error: ${error}`]
      : [JSON.stringify({ ts: Date.now(), ...(error ? { msg: 'command failed', err: error } : { msg: 'Started' }) })];
    send({ bytes: Buffer.from(`${lines.join('\n')}\n`) });
  },
};
