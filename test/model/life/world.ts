// Machines, etcd, Kubernetes and the store, and what a survey finds of them.
import type { AppliedRecord, HeldNode } from '../../../src/domain/applied.js';
import type { LedgerRecord, LedgerView } from '../../../src/domain/bootstrap/record.js';
import { kubernetesNamesOf } from '../../../src/domain/hold.js';
import { etcdEvidence, type Machine } from '../../../src/domain/machine.js';
import { ofThisLife } from '../../../src/domain/plan/members.js';
import { type CommandRequest, isPowering } from '../../../src/domain/plan/plan.js';
import { HELD, heldFor, standstillProblems, type Survey } from '../../../src/domain/plan/survey.js';
import { diskSchema } from '../../../src/domain/preflight/disks.js';
import type { SpecNode } from '../../../src/domain/spec/schema.js';
import type { NodeRef } from '../../../src/domain/spec/views.js';
import { type Config, CONFIGS, minorIn, TALOS, VIP } from './file.js';
import { compareWithPin } from './product.js';

export interface Box {
  serial: string;
  address: string;
  config?: Config | undefined;
  /** Its id in etcd, while it holds etcd's data. */
  member?: string | undefined;
  /** Its disk holds what is not the cluster's. */
  precious?: boolean;
  /** A reset leaves Talos on the disk. */
  hasTalos?: boolean;
  /** Its replica of the cluster's one volume is whole after this many looks. */
  rebuilds?: number | undefined;
}

const DISK = diskSchema.parse({ dev_path: '/dev/sda', size: 1e11 });
const IMAGE = { version: TALOS, schematic: undefined, extensions: [], platform: 'metal', secureBoot: false };
const SILENT: Machine = { state: 'silent', reason: 'no answer' };
const comparisons = new Map<string, ReturnType<typeof compareWithPin>>();

export const hostOf = (url = ''): string => url.slice('https://'.length, -':6443'.length);
export const isControlPlane = ({ config }: Box): boolean => config?.facts.type === 'controlplane';

export class World {
  /** The machines that are on. One that dies never comes back. */
  boxes: Box[] = [];
  /** Those that were powered off, and can be powered on. */
  off: Box[] = [];
  members: { id: string; hostname: string; peerAddresses: string[]; learner: boolean }[] = [];
  /** Kubernetes's Nodes, by name. */
  nodes = new Map<string, { address: string; controlPlane: boolean }>();
  ledger: LedgerRecord | undefined;
  applied: AppliedRecord | undefined;
  backupScheduled = false;
  manifestsDue = false;
  /** Kubernetes's minor version in the latest backup. */
  backup: number | undefined;
  #made = 0;

  at(address: string): Box | undefined {
    return this.boxes.find((it) => it.address === address);
  }

  /** A new machine in maintenance mode, in the place of whatever was there. */
  boot(address: string, precious = false): void {
    this.boxes = [
      ...this.boxes.filter((it) => it.address !== address),
      { serial: `serial${++this.#made}`, address, precious },
    ];
    this.off = this.off.filter((it) => it.address !== address);
  }

  voters(): Box[] {
    return this.boxes.filter(({ member }) => this.members.some(({ id }) => id === member));
  }

  get hasQuorum(): boolean {
    return this.voters().length > this.members.length / 2;
  }

  /** An API server has only its own node's etcd, which stops once it is no member. */
  apiMinors(): number[] {
    return this.boxes
      .filter((it) => isControlPlane(it) && (!it.member || this.voters().includes(it)))
      .map(({ config }) => minorIn(config!.named.images['kube-apiserver']));
  }

  enrol(box: Box): void {
    box.member = `member${++this.#made}`;
    this.members.push({
      id: box.member,
      hostname: box.config!.facts.hostname!,
      peerAddresses: [box.address],
      learner: false,
    });
  }

  leadsToApi(endpoint: string | undefined): boolean {
    return (
      this.hasQuorum && (hostOf(endpoint) === VIP || this.voters().some(({ address }) => address === hostOf(endpoint)))
    );
  }

  /** What Talos and the kubelets do by themselves. */
  settle(): void {
    for (const box of this.boxes) {
      const hostname = box.config?.facts.hostname;
      if (!hostname || !this.hasQuorum) continue;
      if (isControlPlane(box) && !box.member) {
        // Talos removes a member that has the hostname of one that joins, and etcd takes none while a voter is down.
        this.members = this.members.filter((it) => it.hostname !== hostname);
        if (this.voters().length === this.members.length) this.enrol(box);
      }
      Object.assign(this.members.find(({ id }) => id === box.member) ?? {}, { hostname, peerAddresses: [box.address] });
      if (this.leadsToApi(box.config?.facts.endpoint))
        this.nodes.set(hostname, { address: box.address, controlPlane: isControlPlane(box) });
    }
  }

  isReady(name: string): boolean {
    const { config } = this.at(this.nodes.get(name)?.address ?? '') ?? {};
    return config?.facts.hostname === name && this.leadsToApi(config.facts.endpoint);
  }

  /** The machines with a replica of the volume. Its operator gives up one that is dead or erased. */
  replicas(): Box[] {
    return [...this.boxes, ...this.off].filter(({ config, rebuilds }) => config && rebuilds !== undefined);
  }

  isWhole(box: Box): boolean {
    return box.rebuilds === 0 && this.boxes.includes(box);
  }

  passTime(): void {
    for (const box of this.boxes) box.rebuilds &&= box.rebuilds - 1;
  }

  powerOn(test: (box: Box) => boolean = () => true): void {
    const back = this.off.filter((it) => test(it) && !this.at(it.address));
    this.off = this.off.filter((it) => !test(it));
    this.boxes.push(...back);
    this.settle();
  }

  #gates(held: readonly HeldNode[]) {
    const replicas = this.replicas().map((it) => ({
      node: it.config!.facts.hostname,
      state: this.isWhole(it) ? 'good' : this.off.includes(it) ? 'failed' : 'new',
    }));
    const robustness = replicas.every(({ state }) => state === 'good') ? 'healthy' : 'degraded';
    const longhorn = [{ id: 'the volume', state: 'attached', robustness, replicas }];
    const health = { longhorn, ceph: [], cnpg: [], workloads: [], others: [] };
    return { health, held: kubernetesNamesOf(held), returned: [] };
  }

  get ledgerView(): LedgerView {
    return this.ledger ? { state: 'present', version: 1, record: this.ledger } : { state: 'absent', version: 0 };
  }

  machineAt(address: string): Machine {
    const box = this.at(address);
    if (!box) return SILENT;
    const hardware = { serial: box.serial, macs: [] };
    const contents = { holds: box.precious ? 'data' : 'nothing', volumes: [] } as const;
    const seen = {
      at: address,
      links: [],
      addresses: [],
      resolvers: [],
      platform: 'metal',
      talosVersion: TALOS,
      disks: [{ ...DISK, serial: box.serial, contents }],
    };
    if (!box.config) {
      const image = { schematic: undefined, extensions: [], otherAdditions: [] };
      return {
        state: 'maintenance',
        ...seen,
        identity: { ...hardware, certFingerprint: '' },
        image,
        systemDisk: box.hasTalos ? '/dev/sda' : undefined,
        clockSynced: true,
        clockAheadMs: 0,
      };
    }
    const { hostname, endpoint } = box.config.facts;
    const votes = this.hasQuorum && this.voters().includes(box);
    const atRest =
      box.member && box.member !== 'left' ? { state: 'data' } : { state: 'empty', bootId: box.serial, discovered: [] };
    return {
      state: 'running',
      ...seen,
      hardware,
      stage: 'running',
      systemDisk: '/dev/sda',
      kubernetesName: hostname,
      etcdMemberId: votes ? box.member : undefined,
      digest: box.config.digest,
      hostname,
      endpoint,
      volumes: [],
      etcd: isControlPlane(box)
        ? votes
          ? { state: 'member', memberId: box.member, members: this.members }
          : atRest
        : undefined,
    };
  }

  evidenceOf(nodes: readonly NodeRef[]) {
    return nodes.map((node) => etcdEvidence(node, this.machineAt(node.address)));
  }

  #compare({ command, spec }: CommandRequest, node: SpecNode, { config }: Box) {
    const mayGoBack = command === 'restore';
    const inStages = !mayGoBack && (this.ledger?.state === 'confirmed' || this.hasQuorum);
    const key = [config!.digest, node.configDigest, node.mode, inStages, mayGoBack].join();
    if (!comparisons.has(key)) {
      const convergence = { state: config!.digest === node.configDigest ? 'converged' : 'differs' };
      const state = {
        active: config!.digest,
        activeText: config!.text,
        talosVersion: TALOS,
        platform: 'metal',
        etcdMember: true,
        convergence,
      };
      const pinnedText = CONFIGS.get(node.configDigest)!.text;
      comparisons.set(
        key,
        compareWithPin({
          spec,
          node,
          state,
          pinnedText,
          running: IMAGE,
          inStages,
          mayGoBack,
          sides: { live: [], pinned: [] },
        }),
      );
    }
    return comparisons.get(key)!;
  }

  survey(request: CommandRequest): Survey {
    const { spec, command } = request;
    const applied = ofThisLife(this.applied, 'id', this.ledgerView);
    const known = [
      spec.nodes,
      applied?.members,
      applied?.departed,
      applied?.installing,
      this.ledger?.controlPlanes,
      [...this.nodes.values()],
    ];
    const addresses = [
      ...known.flatMap((all) => all?.map(({ address }) => address) ?? []),
      ...this.members.flatMap((it) => it.peerAddresses),
    ];
    const machines = new Map([...new Set(addresses)].map((address) => [address, this.machineAt(address)]));
    const [held, problems] = [heldFor(request, applied), standstillProblems(request, { applied })];
    if (problems.length > 0) machines.clear();
    for (const node of command === 'destroy' || isPowering(command) || problems.length > 0 ? [] : spec.nodes) {
      const earlier = applied?.members.find(
        (it) => it.name === node.name && !spec.nodes.some(({ address }) => address === it.address),
      );
      const box = this.at(node.address)?.config ? this.at(node.address) : this.at(earlier?.address ?? '');
      if (box?.config)
        Object.assign(machines.get(box.address)!, {
          comparison: this.#compare(request, box.address === node.address ? node : { ...node, mode: 'reboot' }, box),
        });
    }
    for (const { address } of held) machines.set(address, HELD);
    const nodes = spec.nodes.map((node) => ({ node, ...CONFIGS.get(node.configDigest)! }));
    const { facts } = nodes.find(({ node }) => node.name === spec.bootstrapNode)!;
    const running = this.hasQuorum ? this.voters().map(({ config }) => config!.facts.endpoint!) : [];
    const registered = [...this.nodes].map(([name, { address, controlPlane }]) => ({
      name,
      addresses: [address],
      controlPlane,
      ready: this.isReady(name),
      annotations: {},
    }));
    const action = spec.backup ? 'created' : 'deleted';
    return {
      spec,
      problems,
      identity: { idHash: 'id', clusterName: 'lab', endpoint: facts.endpoint!, kubernetesCaFingerprint: '' },
      facts,
      configs: { nodes, problems: [] },
      ledger: this.ledgerView,
      ledgerProblems: [],
      kubeconfigStored: false,
      applied,
      held,
      machines,
      kubernetes: running.some((it) => this.leadsToApi(it))
        ? {
            state: 'read',
            uid: 'uid',
            nodes: registered,
            gates: command === 'destroy' || command === 'restore' ? undefined : this.#gates(held),
            workloads: new Map(),
            mislabelled: [],
            deprecatedApis: [],
            byStoredKubeconfig: true,
          }
        : { state: 'unknown', reason: 'no answer' },
      endpoints: [...new Set([facts.endpoint!, ...running])].map((url) => ({ url, addresses: [hostOf(url)] })),
      extensions: new Map(),
      cni: undefined,
      schedules:
        command === 'restore' || Boolean(spec.backup && command !== 'destroy') === this.backupScheduled
          ? []
          : [{ id: 'backup/lab', action }],
      manifestsDue: this.manifestsDue,
      matchDisk: () => [],
      now: 0,
    };
  }
}
