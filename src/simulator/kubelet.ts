import { randomBytes } from 'node:crypto';
import { imageVersion, type Config } from './config.js';
import { canonical, fields, text, type Fields } from './data.js';
import { Kubernetes } from './kubernetes/state.js';
import type { Machine } from './machine.js';
import type { Pair } from './pki.js';

const COMPONENTS = {
  'kube-apiserver': ['cluster.apiServer', 'KubeAPIServerConfig'],
  'kube-controller-manager': ['cluster.controllerManager', 'KubeControllerManagerConfig'],
  'kube-scheduler': ['cluster.scheduler', 'KubeSchedulerConfig'],
  kubelet: ['machine.kubelet', 'KubeletConfig'],
} as const;

export type Component = Exclude<keyof typeof COMPONENTS, 'kubelet'>;
export const STATIC_PODS = Object.keys(COMPONENTS).filter((name) => name !== 'kubelet') as Component[];

interface Wanted {
  image: string;
  flags: string[];
  own: string;
  /** A change in this restarts it. Talos stamps the API server's pod with the version of the scheduler's config too. */
  settings: string;
  /** The config that it reads its keys from. */
  config: Config;
}

export interface StaticPod extends Wanted {
  component: Component;
  containerId: string;
  state: 'Running' | 'ContainerCreating' | 'ImagePullBackOff' | 'CrashLoopBackOff';
  /** Talos counts from 1 again at each boot. */
  configVersion: number;
}

const KEY_DOCUMENTS = /^Kube(AggregatorCA|ServiceAccount|EtcdEncryption)Config$/;

/** Talos restarts the kubelet for other CAs or another token, and each static pod for any key of Kubernetes. */
function secretsOf({ kubernetesCAs, main, documents }: Config, name: keyof typeof COMPONENTS): string {
  const keys = name === 'kubelet' ? [] : documents.filter((it) => KEY_DOCUMENTS.test(text(it, 'kind')));
  return canonical([kubernetesCAs, text(main, 'cluster.token'), keys]);
}

function wantedOf(config: Config, name: keyof typeof COMPONENTS): Wanted {
  const [path, kind] = COMPONENTS[name];
  const section: Fields = config.documents.find((it) => it['kind'] === kind) ?? fields(config.main, path);
  const repository = name === 'kubelet' ? 'ghcr.io/siderolabs' : 'registry.k8s.io';
  const own = canonical({ ...section, certSANs: undefined, certExtraSANs: undefined });
  return {
    image: text(section, 'image') || `${repository}/${name}:${config.kubernetesVersion}`,
    flags: Object.keys(fields(section, 'extraArgs')),
    own,
    settings:
      (name === 'kube-apiserver' ? own + wantedOf(config, 'kube-scheduler').own : own) + secretsOf(config, name),
    config,
  };
}

/** A machine's kubelet and its control plane pods, which follow a change of config late, and may fail on it. */
export class Kubelet {
  readonly pods = new Map<Component, StaticPod>();
  state: 'running' | 'restarting' | 'no-time' | 'no-image' | 'crashing' = 'running';
  /** What it last told its Node. */
  version = '';
  changedAt = 0;
  image = '';
  /** The config that it was started with, and the CA of its client certificate, which is on its disk. */
  config: Config | undefined;
  issuer: Pair | undefined;
  private readonly wanted = new Map<string, string>();

  constructor(private readonly machine: Machine) {}

  /** A restart is too short for its Node to notice. */
  get reports(): boolean {
    return this.state === 'running' || this.state === 'restarting';
  }

  serves(component: Component): boolean {
    return this.pods.get(component)?.state === 'Running';
  }

  /** Without a certificate it asks for one with its bootstrap token. Both ends have to trust each other's CA. */
  authenticate(server: Machine, kubernetes: Kubernetes): boolean {
    const [own, served] = [this.config, server.kubelet.pods.get('kube-apiserver')?.config];
    if (!own || !served) return true;
    if (!own.kubernetesCAs.includes(served.kubernetesCa.crt)) return false;
    const [id] = text(own.main, 'cluster.token').split('.');
    if (kubernetes.objects.get('Secret', 'kube-system', `bootstrap-token-${id}`)) this.issuer ??= served.kubernetesCa;
    return this.issuer !== undefined && served.kubernetesCAs.includes(this.issuer.crt);
  }

  /** What a component that keeps exiting says last. */
  errorOf(name: keyof typeof COMPONENTS): string | undefined {
    const { config, world } = this.machine;
    const flag = config && wantedOf(config, name).flags.find((it) => world.rejectedFlags.has(it));
    return flag && `${name === 'kubelet' ? 'failed to parse kubelet flag: ' : ''}unknown flag: --${flag}`;
  }

  /** At boot, which has its own times. */
  start(config: Config): void {
    if (!this.machine.clock.synced) return void (this.state = 'no-time');
    this.run(this.want(config, 'kubelet'));
    for (const component of config.controlPlane && this.reports ? STATIC_PODS : []) {
      const pod = this.create(component, this.want(config, component));
      pod.state = this.outcomeOf(pod);
    }
  }

  stop(): void {
    this.pods.clear();
    this.wanted.clear();
    this.state = 'running';
  }

  /** Follows a live change. The old pod is still there, and ready, for a while. */
  follow(config: Config): void {
    const { machine } = this;
    if (this.state === 'no-time' && machine.clock.synced) {
      this.start(config);
      machine.realm?.register(machine);
    }
    if (this.wanted.size === 0) return;
    const changed = (name: keyof typeof COMPONENTS): boolean =>
      this.wanted.get(name) !== wantedOf(config, name).settings;
    if (changed('kubelet')) this.restart();
    for (const component of [...this.pods.keys()].filter(changed)) {
      const wanted = this.want(config, component);
      machine.after(machine.times.staticPodLag, () => this.replace(component, wanted));
    }
  }

  restart(): void {
    const { machine } = this;
    if (!machine.config) return;
    const wanted = this.want(machine.config, 'kubelet');
    this.state = 'restarting';
    this.changedAt = Date.now();
    machine.after(machine.times.kubelet, () => {
      if (this.pods.size === 0 && machine.config) this.start(machine.config);
      else this.run(wanted);
      machine.realm?.settle();
      machine.record('kubelet-restarted', this.version);
      machine.realm?.register(machine);
    });
  }

  private want(config: Config, name: keyof typeof COMPONENTS): Wanted {
    const wanted = wantedOf(config, name);
    this.wanted.set(name, wanted.settings);
    return wanted;
  }

  private run(wanted: Wanted): void {
    const outcome = this.outcomeOf(wanted);
    this.state = outcome === 'Running' ? 'running' : outcome === 'ImagePullBackOff' ? 'no-image' : 'crashing';
    this.image = wanted.image;
    this.config = wanted.config;
    if (!wanted.config.kubernetesCAs.includes(this.issuer?.crt ?? '')) this.issuer = undefined;
    this.changedAt = Date.now();
    if (this.state === 'running') this.version = imageVersion(wanted.image);
  }

  private create(component: Component, wanted: Wanted): StaticPod {
    const old = this.pods.get(component);
    const configVersion = (old?.configVersion ?? 0) + Number(old?.own !== wanted.own);
    const containerId = `containerd://${randomBytes(32).toString('hex')}`;
    const pod: StaticPod = { ...wanted, component, containerId, configVersion, state: 'ContainerCreating' };
    this.pods.set(component, pod);
    return pod;
  }

  private replace(component: Component, wanted: Wanted): void {
    const { machine } = this;
    if (!this.reports) return void this.wanted.set(component, '');
    const trusted = this.pods.get(component)?.config.kubernetesCAs.join();
    const pod = this.create(component, wanted);
    machine.record('static-pod-stopped', component);
    machine.realm?.settle();
    machine.after(machine.times.staticPodStart, () => {
      if (this.pods.get(component) !== pod) return;
      pod.state = this.outcomeOf(pod);
      machine.record(pod.state === 'Running' ? 'static-pod-ready' : 'static-pod-failed', `${component} ${pod.image}`);
      if (component === 'kube-apiserver' && trusted !== pod.config.kubernetesCAs.join()) machine.realm?.registerAgain();
      machine.realm?.settle();
    });
  }

  private outcomeOf({ image, flags, component }: Wanted & { component?: Component }): StaticPod['state'] {
    const { registry, rejectedFlags } = this.machine.world;
    if (!registry.has(image) || (component && component === this.machine.faults.unpullable)) return 'ImagePullBackOff';
    return flags.some((flag) => rejectedFlags.has(flag)) ? 'CrashLoopBackOff' : 'Running';
  }
}
