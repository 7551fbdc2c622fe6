import { gzipSync } from 'node:zlib';
import { Header } from 'tar';
import { stringify } from 'yaml';
import { fields, texts } from '../data.js';
import { issue, toBase64 } from '../pki.js';
import { milliseconds } from './messages.js';
import { ADMIN, controlPlaneConfig, type Method } from './method.js';
import { Status } from './status.js';

const CLOCK_SKEW_MS = 10_000;

function tarball(path: string, content: Buffer): Buffer {
  const header = Buffer.alloc(512);
  new Header({ path, size: content.length, mode: 0o600, type: 'File', mtime: new Date() }).encode(header);
  return gzipSync(Buffer.concat([header, content, Buffer.alloc((-content.length & 511) + 1024)]));
}

export const kubeconfig: Method = {
  name: 'Kubeconfig',
  shape: 'stream',
  request: 'Empty',
  reply: 'Data',
  roles: ADMIN,
  handle({ machine, send }) {
    const { kubernetesCa, kubernetesCAs, clusterName, endpoint, kubeconfigLifetimeMs } = controlPlaneConfig(
      machine,
      'kubeconfig',
    );
    const { crt, key } = issue(kubernetesCa, {
      usage: 'client',
      commonName: 'admin',
      organizations: ['system:masters'],
      notBefore: Date.now() - CLOCK_SKEW_MS,
      lifetimeMs: kubeconfigLifetimeMs + CLOCK_SKEW_MS,
    });
    const name = `admin@${clusterName}`;
    const document = {
      apiVersion: 'v1',
      kind: 'Config',
      clusters: [
        {
          name: clusterName,
          cluster: { server: endpoint, 'certificate-authority-data': toBase64(kubernetesCAs.join('')) },
        },
      ],
      users: [{ name, user: { 'client-certificate-data': toBase64(crt), 'client-key-data': toBase64(key) } }],
      contexts: [{ context: { cluster: clusterName, namespace: 'default', user: name }, name }],
      'current-context': name,
    };
    send({ bytes: tarball('kubeconfig', Buffer.from(stringify(document, { lineWidth: 0, indentSeq: false }))) });
  },
};

export const clientConfiguration: Method = {
  name: 'GenerateClientConfiguration',
  shape: 'enveloped',
  request: 'ClientRequest',
  reply: 'ClientReply',
  roles: ADMIN,
  handle({ machine, request, send }) {
    if (!machine.config?.controlPlane) {
      throw new Status('FailedPrecondition', "client configuration (talosconfig) can't be generated on worker nodes");
    }
    const { ca, clusterName } = machine.config;
    const lifetimeMs = milliseconds(fields(request, 'ttl'));
    if (lifetimeMs <= 0) throw new Status('InvalidArgument', 'crt_ttl should be positive');
    const roles = texts(request, 'roles');
    const { crt, key } = issue(ca, { usage: 'client', organizations: roles, lifetimeMs });
    const context = roles.length === 1 ? `${roles[0]?.replace(/^os:/, '')}@${clusterName}` : clusterName;
    const entry = { endpoints: [], ca: toBase64(ca.crt), crt: toBase64(crt), key: toBase64(key) };
    const talosconfig = stringify({ context, contexts: { [context]: entry } }, { lineWidth: 0 });
    send({
      ca: Buffer.from(ca.crt),
      crt: Buffer.from(crt),
      key: Buffer.from(key),
      talosconfig: Buffer.from(talosconfig),
    });
  },
};
