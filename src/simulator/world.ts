import { randomUUID } from 'node:crypto';
import type { Config } from './config.js';
import { Intercepts } from './intercepts.js';
import { Journal } from './journal.js';
import type { Kubernetes } from './kubernetes/state.js';
import type { Machine } from './machine.js';
import { Ports } from './network.js';
import { Realm } from './realm.js';
import { Registry } from './registry.js';

/** What all the machines of one simulator share. */
export class World {
  readonly journal = new Journal();
  readonly intercepts = new Intercepts();
  readonly registry = new Registry();
  /** A kubelet or control plane component exits on any of these in its `extraArgs`. */
  readonly rejectedFlags = new Set(['insecure-port', 'insecure-bind-address', 'pod-eviction-timeout']);
  readonly talosPorts = new Ports<Machine>((error) => this.fail(error));
  readonly kubernetesPorts = new Ports<Realm>((error) => this.fail(error));
  readonly realms = new Map<string, Realm>();
  /** The machine that last held each address, also while it is down. */
  readonly addressOwners = new Map<string, Machine>();
  /** Of the one host that all containers run on. */
  readonly hostBootId = randomUUID();
  clustersFormed = 0;
  newest: Kubernetes | undefined;
  /** While set, steps take no time: they are queued here and run in order. */
  skipped: (() => void)[] | undefined;
  /** The first thing that went wrong with the simulation itself, such as a port in use. */
  failure: Error | undefined;
  kubernetesApi: 'on' | 'off' | 'silent' = 'on';

  fail(error: Error): void {
    this.failure ??= error;
  }

  realmOf(config: Config): Realm {
    const key = `${config.clusterId}\n${config.clusterSecret}`;
    const realm = this.realms.get(key) ?? new Realm(this);
    this.realms.set(key, realm);
    return realm;
  }
}
