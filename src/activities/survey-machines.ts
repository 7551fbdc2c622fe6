// The machines' part of a survey. Each is asked once, on one connection.
import { SharedConnection } from '../adapters/talos/shared-connection.js';
import type { AppliedMember } from '../domain/applied.js';
import { recordOf } from '../domain/bootstrap/record.js';
import type { Comparison, Machine } from '../domain/machine.js';
import { unreachableProblem } from '../domain/plan/nodes.js';
import { type CommandRequest, isErasing } from '../domain/plan/plan.js';
import { HELD, type Survey } from '../domain/plan/survey.js';
import { type Problem, ProblemError } from '../domain/problems.js';
import { isGone } from '../domain/removal/action.js';
import { candidatesFor, knownMachines } from '../domain/removal/candidates.js';
import { leaseOf } from '../domain/removal/presence.js';
import type { SpecNode } from '../domain/spec/schema.js';
import type { NodeRef } from '../domain/spec/views.js';
import { type Cluster, withShortCalls } from './cluster.js';
import { compareWithPin } from './compare.js';
import { readSides } from './diff/decrypted.js';
import { type Asking, type NodeState, readBlankMachine, readMachine, type Sighting } from './machine.js';
import { collecting } from './runtime/poll.js';
import { readPinnedConfig } from './secrets.js';
import { type Inputs, type Records, sendsConfigs } from './survey-store.js';
import { withOutlook } from './upgrade/outlook.js';

export class MachineSurvey {
  /** By address. */
  readonly machines = new Map<string, Machine>();
  readonly #cluster: Cluster;
  readonly #request: CommandRequest;
  readonly #asked = new Map<string, Promise<Machine | undefined>>();
  #sides: ReturnType<typeof readSides> | undefined;

  constructor(cluster: Cluster, request: CommandRequest) {
    this.#cluster = cluster;
    this.#request = request;
  }

  /** None of these is asked. */
  async leaveOut(held: readonly NodeRef[]): Promise<void> {
    await Promise.all(held.map(({ address }) => this.#once(address, () => Promise.resolve(HELD))));
  }

  forget(test: (machine: Machine | undefined) => boolean): void {
    for (const address of this.#asked.keys())
      if (test(this.machines.get(address))) {
        this.#asked.delete(address);
        this.machines.delete(address);
      }
  }

  /** A removal is about one machine, and does not wait long for another that is down. */
  shortened(): Cluster {
    const { command } = this.#request;
    return isErasing(command) && command !== 'retire' ? withShortCalls(this.#cluster) : this.#cluster;
  }

  #isGone(node: NodeRef): boolean {
    const request = this.#request;
    return (request.command === 'remove' || request.command === 'destroy') && isGone(request, node);
  }

  #once(address: string, read: () => Promise<Machine | undefined>): Promise<Machine | undefined> {
    const asked =
      this.#asked.get(address) ?? read().then((machine) => (machine && this.machines.set(address, machine), machine));
    this.#asked.set(address, asked);
    return asked;
  }

  #ask(
    { address, role, name = '' }: Pick<AppliedMember, 'address' | 'role'> & { name?: string },
    more: Partial<Asking> = {},
    compare?: (seen: Sighting) => Promise<Machine>,
  ): Promise<Machine | undefined> {
    const { command } = this.#request;
    const cluster =
      this.#isGone({ name, address }) ||
      command === 'replace' ||
      command === 'start' ||
      command === 'release' ||
      (command === 'remove' && more.node)
        ? this.shortened()
        : this.#cluster;
    return this.#once(address, async () => {
      const seen = await SharedConnection.during((connection) =>
        readMachine(cluster, address, connection, { role, withEtcd: true, ...more }),
      );
      return compare ? compare(seen) : seen.machine;
    });
  }

  async #askLease(lease: string | undefined): Promise<Machine | undefined> {
    return lease === undefined ? undefined : this.#once(lease, () => readBlankMachine(this.shortened(), lease));
  }

  async askDeclared({ hasCredentials, configs }: Inputs, { ledger, applied }: Records): Promise<void> {
    const [cluster, request] = [this.#cluster, this.#request];
    const { spec } = cluster;
    if (!hasCredentials) {
      const blank = async (address: string): Promise<Machine | undefined> => {
        const machine = await readBlankMachine(cluster, address);
        return machine.state === 'maintenance' ? machine : undefined;
      };
      await Promise.all(
        spec.nodes.flatMap(({ address, maintenanceAddress = address }) =>
          [address, maintenanceAddress].map((it) => this.#once(it, () => blank(it))),
        ),
      );
      return;
    }
    const likelyBlank = ledger.state === 'absent';
    // Whether etcd runs decides how a change is compared, and the control planes' own answers tell.
    const members: Promise<boolean>[] = [];
    const etcdRuns = async (): Promise<boolean> =>
      recordOf(ledger)?.state === 'confirmed' || (await Promise.all(members)).includes(true);
    const ask = (at: AppliedMember, node: SpecNode): Promise<Machine | undefined> => {
      let tell: (isMember: boolean) => void = () => {};
      if (node.role === 'controlplane' && at.address === node.address)
        members.push(new Promise((resolve) => (tell = resolve)));
      const told = (machine: Machine | undefined): void =>
        tell(machine?.state === 'running' && machine.etcdMemberId !== undefined);
      const asked = this.#ask(at, { node, likelyBlank }, async (seen) => {
        told(seen.machine);
        if (!('state' in seen) || !sendsConfigs(request)) return seen.machine;
        const moves = at.address !== node.address;
        if (
          moves &&
          !(await configs).nodes.some((it) => it.node === node && it.facts.staticAddresses.includes(node.address))
        )
          return seen.machine;
        return {
          ...seen.machine,
          comparison: await this.#compare(moves ? { ...node, mode: 'reboot' } : node, seen, await etcdRuns()),
        };
      });
      asked.then(told, () => tell(false));
      return asked;
    };
    const recorded = applied?.members ?? [];
    const elsewhere = (member: NodeRef): boolean => !spec.nodes.some(({ address }) => address === member.address);
    // The silence of a machine that is gone is waited out while the others answer.
    const inOrder = spec.nodes.toSorted((a, b) => Number(this.#isGone(b)) - Number(this.#isGone(a)));
    await Promise.all([
      ...inOrder.map(async (node) => {
        const machine = await ask(node, node);
        if (machine === HELD) return;
        const { state } = machine ?? {};
        const replaced = request.command === 'replace' && request.node === node.name;
        if (replaced || (state !== 'running' && state !== 'foreign')) await this.#askLease(node.maintenanceAddress);
        const earlier = state === 'running' ? undefined : recorded.find((it) => it.name === node.name && elsewhere(it));
        if (earlier) await ask(earlier, node);
      }),
      ...(applied?.installing ?? []).filter(elsewhere).map((it) => this.#ask(it)),
      ...(recordOf(ledger)?.controlPlanes ?? [])
        .filter((it) => elsewhere(it) && !spec.nodes.some(({ name }) => name === it.name))
        .map((it) => this.#ask({ ...it, role: 'controlplane' })),
    ]);
    // A control plane that is on record may hold a vote, or stand in the way of a machine that is to be installed.
    const installs = [...this.machines.values()].some(({ state }) => state === 'maintenance');
    const former = [
      ...(recordOf(ledger)?.controlPlanes ?? []),
      ...recorded.filter(({ role }) => role === 'controlplane' && (installs || isErasing(request.command))),
    ];
    await Promise.all(former.map(({ address }) => this.#ask({ address, role: 'controlplane' })));
  }

  async #compare(
    node: SpecNode,
    { machine, state, image }: Extract<Sighting, { state: NodeState }>,
    hasRun: boolean,
  ): Promise<Comparison> {
    const { spec } = this.#cluster;
    const mayGoBack = this.#request.command === 'restore';
    const problems: Problem[] = [];
    const comparison = await collecting(problems, async () => {
      if (!image) throw new ProblemError(unreachableProblem(node, 'it does not report its Talos'));
      const pinnedText =
        state.active === node.configDigest ? state.activeText : await readPinnedConfig(this.#cluster, spec, node);
      const sides = (await (this.#sides ??= readSides(this.#cluster.store, spec)))(state.active);
      const compared = compareWithPin({
        sides,
        spec,
        node,
        state,
        pinnedText,
        running: image,
        inStages: hasRun && !mayGoBack,
        mayGoBack,
      });
      return withOutlook(this.#cluster, { node, at: machine.at, state, pinnedText }, compared);
    });
    return comparison ?? { converged: false, change: undefined, software: undefined, problems };
  }

  /** The machines of a removal. One of them may name another, as a member of etcd that is in no record. */
  async askLeaving(known: Pick<Survey, 'spec' | 'machines' | 'ledger' | 'applied' | 'kubernetes'>): Promise<void> {
    const request = this.#request;
    if (request.command !== 'remove' && request.command !== 'replace' && request.command !== 'destroy') return;
    for (let asked = -1; asked < this.#asked.size;) {
      asked = this.#asked.size;
      const candidates = candidatesFor(request, knownMachines(known), this.machines);
      await Promise.all(candidates.flatMap(({ member }) => [this.#ask(member), this.#askLease(leaseOf(member))]));
    }
  }
}
