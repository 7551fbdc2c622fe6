export interface Call {
  /** Milliseconds since the epoch. */
  time: number;
  api: 'talos' | 'kubernetes';
  /** The first address of the machine that the call was for. */
  machine: string;
  /** The address that was dialled. */
  address: string;
  /** A gRPC method such as `Bootstrap`, with `cosi.Get` and `cosi.List` for resources; or an HTTP verb. */
  method: string;
  /** The resource type, file path, URL path, image, member id, service, or labels and disks that it names. */
  subject?: string;
  /** The SHA-256 of a Talos call's request, to tell whether two clients asked the same. */
  request?: string;
  insecure: boolean;
  changing: boolean;
  /** `pending`, `OK`, the name of a gRPC code, an HTTP status, `hung` or `dropped`. */
  outcome: string;
  /** The machine carried the call out, whether or not its reply arrived. */
  accepted: boolean;
  error?: string;
  /** Of the exact bytes of an apply, or of an uploaded snapshot. */
  sha256?: string;
  /** Of an apply's text without trailing white space. */
  digest?: string;
  mode?: string;
  /** A reboot or an upgrade that does not use kexec. */
  powercycle?: boolean;
  dryRun?: boolean;
  /** A bootstrap asked for a recovery. */
  recover?: boolean;
}

export type EventType =
  | 'maintenance'
  | 'installing'
  | 'installed'
  | 'install-failed'
  | 'went-down'
  | 'came-back'
  | 'services-up'
  | 'formed'
  | 'joined'
  | 'voted'
  | 'evicted'
  | 'etcd-healthy'
  | 'gave-up'
  | 'api-server-up'
  | 'registered'
  | 'config-changed'
  | 'rolled-back'
  | 'wiped'
  | 'cordoned'
  | 'uncordoned'
  | 'recovered'
  | 'recovery-failed'
  | 'join-refused'
  | 'left'
  | 'node-deleted'
  | 'dropped'
  | 'hung'
  | 'halted'
  | 'sequence-failed'
  | 'services-stopped'
  | 'budget-overridden'
  | 'upgrade-installed'
  | 'upgrade-failed'
  | 'reverted'
  | 'kubelet-restarted'
  | 'static-pod-stopped'
  | 'static-pod-ready'
  | 'static-pod-failed'
  | 'pod-evicted';

export interface StateEvent {
  time: number;
  machine: string;
  type: EventType;
  detail?: string;
}

export class Journal {
  readonly calls: Call[] = [];
  readonly events: StateEvent[] = [];
  /** TCP connections accepted on the Talos API, by machine. */
  readonly connections = new Map<string, number>();
  private readonly listeners = new Set<(entry: Call | StateEvent) => void>();

  /** Every apply but dry runs, accepted or not. */
  get applies(): Call[] {
    return this.calls.filter((call) => call.method === 'ApplyConfiguration' && !call.dryRun);
  }

  get acceptedApplies(): Call[] {
    return this.applies.filter((call) => call.accepted);
  }

  get bootstraps(): Call[] {
    return this.calls.filter((call) => call.method === 'Bootstrap');
  }

  get acceptedBootstraps(): Call[] {
    return this.bootstraps.filter((call) => call.accepted);
  }

  /** Every call that asks for a change, to Talos or Kubernetes, accepted or not. */
  get changing(): Call[] {
    return this.calls.filter((call) => call.changing);
  }

  get totalConnections(): number {
    return [...this.connections.values()].reduce((sum, count) => sum + count, 0);
  }

  eventsOf(type: EventType, machine?: string): StateEvent[] {
    return this.events.filter((event) => event.type === type && (machine === undefined || event.machine === machine));
  }

  /** The most of these machines that were at once between going down and the given sign of being back. */
  mostDownAtOnce(machines: string[], back: EventType = 'etcd-healthy'): number {
    const down = new Set<string>();
    let most = 0;
    for (const event of this.events) {
      const stopped = event.type === 'went-down' || event.type === 'services-stopped';
      if (stopped && machines.includes(event.machine)) down.add(event.machine);
      if (event.type === back) down.delete(event.machine);
      most = Math.max(most, down.size);
    }
    return most;
  }

  clear(): void {
    this.calls.length = 0;
    this.events.length = 0;
    this.connections.clear();
  }

  /** Reports each call as it arrives and each event as it happens. Returns the way to stop. */
  watch(listener: (entry: Call | StateEvent) => void): () => void {
    this.listeners.add(listener);
    return () => void this.listeners.delete(listener);
  }

  addCall(fields: Omit<Call, 'time' | 'outcome' | 'accepted'>): Call {
    const call: Call = { time: Date.now(), outcome: 'pending', accepted: false, ...fields };
    this.calls.push(call);
    for (const listener of this.listeners) listener(call);
    return call;
  }

  addEvent(machine: string, type: EventType, detail?: string): void {
    const event: StateEvent = { time: Date.now(), machine, type, ...(detail === undefined ? {} : { detail }) };
    this.events.push(event);
    for (const listener of this.listeners) listener(event);
  }
}
