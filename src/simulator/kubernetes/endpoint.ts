import type { IncomingMessage, ServerResponse } from 'node:http';
import { createServer, type Server } from 'node:https';
import type { Socket } from 'node:net';
import { text as readText } from 'node:stream/consumers';
import type { TLSSocket } from 'node:tls';
import { endpointOf, imageVersion, type Config } from '../config.js';
import type { Verdict } from '../intercepts.js';
import type { Machine } from '../machine.js';
import { hostPort, isLoopback } from '../network.js';
import { issue } from '../pki.js';
import type { Realm } from '../realm.js';
import { deprecatedApiMetrics } from './deprecated-apis.js';
import { failure, route, type Reply, type Request } from './routes.js';

/** Kubernetes checks a client's certificate on each request, not only in the handshake. */
function authenticated(socket: TLSSocket): boolean {
  return socket.authorized && Date.parse(socket.getPeerCertificate().valid_to) >= Date.now();
}

function answer({ etcd, kubelet }: Machine, request: Request): Reply {
  const path = request.url.pathname;
  if (path === '/version') {
    const gitVersion = imageVersion(kubelet.pods.get('kube-apiserver')?.image ?? '');
    return [200, { major: '1', minor: gitVersion.split('.')[1], gitVersion, platform: 'linux/amd64' }];
  }
  if (path === '/metrics') return [200, deprecatedApiMetrics(etcd.data?.cluster.kubernetes.deprecatedApis ?? [])];
  if (/^\/(readyz|livez|healthz)$/.test(path)) {
    return etcd.healthy ? [200, 'ok'] : [500, `[-]etcd failed: reason withheld\n${path.slice(1)} check failed\n`];
  }
  if (!etcd.healthy || !etcd.data) return failure(500, 'etcdserver: request timed out');
  try {
    return route(etcd.data.cluster.kubernetes, request);
  } catch (error) {
    return failure(400, (error as Error).message);
  }
}

const API_PORT = 6443;

/** The Kubernetes API at a cluster's endpoint, or at one control plane's own address. Only loopback is served. */
export class Endpoint {
  private open: { url: string; release: () => void } | undefined;
  private readonly sockets = new Set<Socket>();

  constructor(
    private readonly realm: Realm,
    private readonly own?: Machine,
  ) {}

  update(): void {
    const { world } = this.realm;
    const config = world.kubernetesApi === 'off' ? undefined : this.config;
    const place = config && this.placeOf(config);
    const url = place && `${hostPort(place.host, place.port)} ${config.kubernetesCAs.join()}`;
    if (url === this.open?.url) return;
    this.close();
    if (!place || !url || !isLoopback(place.host)) return;
    const { host, port } = place;
    let server: Server | undefined;
    const accept = (socket: Socket): void => {
      this.sockets.add(socket);
      socket.once('close', () => this.sockets.delete(socket));
      if (world.kubernetesApi === 'silent') socket.resume();
      else (server ??= this.createServer(config, host)).emit('connection', socket);
    };
    this.open = {
      url,
      release: world.kubernetesPorts.claim(host, port, { owner: this.realm, accept }),
    };
  }

  restart(): void {
    this.close();
    this.update();
  }

  private get machine(): Machine | undefined {
    if (!this.own) return this.realm.apiServer();
    return this.own.etcd.apiServerUp ? this.own : undefined;
  }

  /** An API server has the CAs that its pod started with. */
  private get config(): Config | undefined {
    const { config, kubelet } = this.machine ?? {};
    const { kubernetesCa, kubernetesCAs } = kubelet?.pods.get('kube-apiserver')?.config ?? {};
    return config && kubernetesCa && kubernetesCAs ? { ...config, kubernetesCa, kubernetesCAs } : config;
  }

  /** Undefined for a control plane that is the endpoint itself, and is served as that. */
  private placeOf(config: Config): { host: string; port: number } | undefined {
    const endpoint = endpointOf(config);
    if (!this.own) return endpoint;
    const { addresses, lease } = this.own;
    return addresses.includes(lease) && lease !== endpoint.host ? { host: lease, port: API_PORT } : undefined;
  }

  private close(): void {
    this.open?.release();
    this.open = undefined;
    for (const socket of this.sockets) socket.destroy();
  }

  private createServer(config: Config, host: string): Server {
    const names = [host, 'kubernetes', 'localhost', ...config.kubernetesSANs];
    const { crt, key } = issue(config.kubernetesCa, { usage: 'server', commonName: 'kube-apiserver', names });
    const options = { cert: crt, key, ca: config.kubernetesCAs, requestCert: true, rejectUnauthorized: false };
    const server = createServer(options, (request, response) => {
      this.handle(request, response).catch(() => request.socket.destroy());
    });
    server.keepAliveTimeout = 0;
    return server;
  }

  private async handle(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const { method = 'GET', url = '/', headers } = incoming;
    const socket = incoming.socket as TLSSocket;
    const body = await readText(incoming);
    const request = {
      method,
      url: new URL(url, 'https://kubernetes'),
      contentType: headers['content-type'] ?? '',
      accept: headers.accept ?? '',
      body,
    };
    const { machine } = this;
    if (!machine) return void socket.destroy();
    const { journal, intercepts } = this.realm.world;
    const call = journal.addCall({
      api: 'kubernetes',
      machine: machine.id,
      address: socket.localAddress ?? '',
      method,
      subject: url,
      insecure: !authenticated(socket),
      changing: method !== 'GET' && !request.url.searchParams.has('dryRun'),
    });
    const send = ([status, content]: Reply): void => {
      call.outcome = String(status);
      const plain = typeof content === 'string';
      response.writeHead(status, { 'content-type': plain ? 'text/plain' : 'application/json' });
      response.end(plain ? content : JSON.stringify(content));
    };
    const obey = (verdict: Exclude<Verdict, void>): void => {
      if (typeof verdict === 'object') return send(failure(verdict.status ?? 500, verdict.message));
      call.outcome = verdict === 'hang' ? 'hung' : 'dropped';
      if (verdict === 'drop') socket.destroy();
    };
    const hooks = intercepts.select(call);
    const before = await hooks('before');
    if (before) return obey(before);
    const reply = call.insecure ? failure(401, 'Unauthorized') : answer(machine, request);
    call.accepted = reply[0] < 300;
    const after = call.accepted ? await hooks('after') : undefined;
    if (after) obey(after);
    else send(reply);
  }
}
