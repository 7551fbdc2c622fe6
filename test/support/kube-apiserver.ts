import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { type Kubeconfig, parseKubeconfig } from '../../src/adapters/credentials/kubeconfig.js';
import { freePort } from '../../src/adapters/free-port.js';
import { connectKubernetes, type KubernetesApi } from '../../src/adapters/kubernetes/api.js';
import { startService } from '../../src/adapters/process/run.js';
import { ensureProgram } from '../../src/adapters/programs/ensure.js';
import { privateCa } from '../adapters/private-ca.js';
import { until } from './until.js';

export interface KubeApiserver {
  /** The text of a kubeconfig that may do anything. */
  kubeconfig: string;
  api: KubernetesApi;
  stop(): Promise<void>;
}

const flags = (values: Record<string, string | number>): string[] =>
  Object.entries(values).map(([name, value]) => `--${name}=${value}`);

async function launch(more: Record<string, string>): Promise<KubeApiserver | string> {
  const folder = await mkdtemp(join(tmpdir(), 'firstboot-kube-'));
  const { pem, files } = await privateCa(folder);
  const [client, peer, port] = [
    `http://127.0.0.1:${await freePort()}`,
    `http://127.0.0.1:${await freePort()}`,
    await freePort(),
  ];
  const server = `https://127.0.0.1:${port}`;
  const etcdFlags = {
    'data-dir': join(folder, 'etcd'),
    'listen-client-urls': client,
    'advertise-client-urls': client,
    'listen-peer-urls': peer,
    'initial-advertise-peer-urls': peer,
    'initial-cluster': `default=${peer}`,
  };
  const serverFlags = {
    'etcd-servers': client,
    'bind-address': '127.0.0.1',
    'advertise-address': '127.0.0.1',
    'endpoint-reconciler-type': 'none',
    'secure-port': port,
    'tls-cert-file': files.cert,
    'tls-private-key-file': files.key,
    'client-ca-file': files.ca,
    'authorization-mode': 'AlwaysAllow',
    'allow-privileged': 'true',
    // Both cost processor time at the start, and serve only a server that has many clients.
    'watch-cache': 'false',
    'enable-priority-and-fairness': 'false',
    'service-cluster-ip-range': '10.96.0.0/24',
    'service-account-issuer': server,
    'service-account-key-file': files.cert,
    'service-account-signing-key-file': files.key,
    ...more,
  };
  const services = [
    startService(await ensureProgram('etcd'), flags(etcdFlags), { ETCD_UNSUPPORTED_ARCH: process.arch }),
    startService(await ensureProgram('kube-apiserver'), flags(serverFlags), { GOGC: '400' }),
  ];
  const kubeconfig = JSON.stringify({
    'current-context': 'test',
    contexts: [{ name: 'test', context: { cluster: 'test', user: 'test' } }],
    clusters: [{ name: 'test', cluster: { server, 'certificate-authority-data': btoa(pem.ca) } }],
    users: [{ name: 'test', user: { 'client-certificate-data': btoa(pem.cert), 'client-key-data': btoa(pem.key) } }],
  });
  const api = connectKubernetes(parseKubeconfig(kubeconfig) as Kubeconfig, { timeoutMs: 60_000 });
  const running = new Set(services);
  let failure: string | undefined;
  for (const service of services) {
    void service.ended.then((output) => {
      running.delete(service);
      failure ??= `It ended: ${output}`;
    });
  }
  const stop = async (): Promise<void> => {
    await api.close();
    // A graceful stop takes seconds, to protect data that is about to be removed.
    for (const { pid } of running) if (pid) process.kill(pid, 'SIGKILL');
    await Promise.all(services.map((service) => service.ended));
    await rm(folder, { recursive: true, force: true });
  };
  const ready = async (): Promise<boolean> =>
    (await api.request('/readyz')).ok && (await api.request('/api/v1/namespaces/default')).ok;
  await until(() => failure ?? ready()).catch(() => (failure = 'It never got ready.'));
  if (failure === undefined) return { kubeconfig, api, stop };
  await stop();
  return failure;
}

/** A real kube-apiserver on its own etcd, on loopback. It has no controllers, so no pod is ever made. */
export async function startKubeApiserver(more: Record<string, string> = {}): Promise<KubeApiserver> {
  const first = await launch(more);
  // Another process may take a free port before the server binds it.
  const started = typeof first === 'string' && first.includes('address already in use') ? await launch(more) : first;
  if (typeof started === 'string') throw new Error(`kube-apiserver did not start. ${started}`);
  return started;
}
