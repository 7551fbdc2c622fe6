// Gathers what a planner goes by. It asks each machine once, on one connection, and changes nothing.
import { describeObject } from '../adapters/kubernetes/apply.js';
import { parseManifest } from '../adapters/kubernetes/manifest.js';
import { resolveEndpoint } from '../adapters/resolve-endpoint.js';
import { matchDiskExpression } from '../adapters/talos/disk-expression.js';
import { SharedConnection } from '../adapters/talos/shared-connection.js';
import type { AppliedMember } from '../domain/applied.js';
import { recordOf } from '../domain/bootstrap/record.js';
import { same } from '../domain/config/diff.js';
import type { ConfigFacts } from '../domain/config/facts.js';
import { MASK } from '../domain/diff/decrypted.js';
import type { ResolvedEndpoint } from '../domain/endpoint.js';
import type { Comparison, Machine } from '../domain/machine.js';
import { unreachableProblem } from '../domain/plan/nodes.js';
import { type CommandRequest, isErasing } from '../domain/plan/plan.js';
import type { ScheduleEdit } from '../domain/plan/steps.js';
import { HELD, heldFor, machineFor, standstillProblems, type Survey } from '../domain/plan/survey.js';
import { schematicsToCompare } from '../domain/preflight/booted-image.js';
import { type Problem, ProblemError } from '../domain/problems.js';
import { candidatesFor, knownMachines } from '../domain/removal/candidates.js';
import { leaseOf } from '../domain/removal/presence.js';
import type { SpecNode } from '../domain/spec/schema.js';
import type { NodeRef } from '../domain/spec/views.js';
import { PLAIN_SCHEMATIC, schematicOf } from '../domain/upgrade/installer.js';
import { wantedInstaller } from '../domain/upgrade/talos-guards.js';
import { isCniOnRecord } from './apply-cni.js';
import { type Cluster, withShortCalls } from './cluster.js';
import { compareWithPin } from './compare.js';
import { readDecrypted, readSides } from './diff/decrypted.js';
import { ledgerKey, readLedger } from './ledger.js';
import { type Asking, type NodeState, readBlankMachine, readMachine, type Sighting } from './machine.js';
import { checkContainerConfigs, type CheckedConfigs } from './pins.js';
import { collecting } from './runtime/poll.js';
import { readPinnedConfig, readPinnedManifest } from './secrets.js';
import { type KubernetesFindings, surveyKubernetes, whatToAsk } from './survey-kubernetes.js';
import { type Inputs, readInputs, readRecords, type Records, sendsConfigs } from './survey-store.js';
import { withOutlook } from './upgrade/outlook.js';

/** One plan's looks at a cluster. A later look asks again only the machines that have not answered. */
export class Surveyor {
  readonly #cluster: Cluster;
  readonly #request: CommandRequest;
  readonly #asked = new Map<string, Promise<Machine | undefined>>();
  readonly #machines = new Map<string, Machine>();
  readonly #extensions = new Map<string, Promise<string[] | undefined> | undefined>();
  #inputs: Inputs | undefined;
  #sides: ReturnType<typeof readSides> | undefined;

  constructor(cluster: Cluster, request: CommandRequest) {
    this.#cluster = cluster;
    this.#request = request;
  }

  async look(): Promise<Survey> {
    try {
      return await this.#look();
    } catch (error) {
      [this.#inputs, this.#sides] = [undefined, undefined];
      this.#forget(() => true);
      throw error;
    }
  }

  async #look(): Promise<Survey> {
    const [cluster, request] = [this.#cluster, this.#request];
    const { spec } = cluster;
    const inputs = (this.#inputs ??= await readInputs(cluster, request));
    const { identity, facts, pinsHold, hasCredentials } = inputs;
    const problems = [...inputs.problems];
    const records = await readRecords(cluster, { identity, problems });
    const machines = this.#machines;
    this.#forget((machine) => !machine || 'reason' in machine);
    const schedules = this.#schedules();
    const [held, standstill] = [heldFor(request, records.applied), standstillProblems(request, records)];
    problems.push(...standstill);
    await Promise.all(held.map(({ address }) => this.#once(address, () => Promise.resolve(HELD))));
    if (pinsHold && standstill.length === 0) await this.#askDeclared(inputs, records);
    const known = { spec, machines, held, ...records };
    const nodes = spec.nodes.map((node) => [node.name, machineFor(known, node)] as const);
    const running = new Map(nodes.flatMap(([name, it]) => (it?.state === 'running' ? [[name, it] as const] : [])));
    const hasRun =
      recordOf(records.ledger)?.state === 'confirmed' ||
      [...machines.values()].some((it) => it.state === 'running' && it.etcdMemberId);
    const manifest = pinsHold && sendsConfigs(request) ? await readPinnedManifest(cluster, spec) : undefined;
    const parsed = manifest === undefined ? '' : parseManifest(manifest);
    const objects = typeof parsed === 'string' ? undefined : parsed;
    const { kubernetes, cniIsDue }: KubernetesFindings =
      hasRun && hasCredentials && request.command !== 'retire' && standstill.length === 0
        ? await surveyKubernetes(
            { ...this.#shortened(), held },
            {
              ...whatToAsk(request, running, records.applied),
              running,
              cni: objects,
            },
          )
        : { kubernetes: { state: 'unknown', reason: 'etcd has not been seen running' } };
    if (hasCredentials && pinsHold && problems.length === 0) await this.#askLeaving({ ...known, kubernetes });
    // The ledger was read first, so a run that has written it since may have changed what the machines said.
    if (
      identity &&
      !cluster.lock &&
      records.ledger.state !== 'unreadable' &&
      !same(await readLedger(cluster, ledgerKey({ spec, identity })), records.ledger)
    ) {
      this.#forget(() => true);
      return this.#look();
    }
    const checked = await inputs.configs;
    const secretNames = objects && (await readDecrypted(cluster.store, spec)).cniNames;
    const inContainers =
      checked.problems.length > 0
        ? []
        : await checkContainerConfigs(
            cluster,
            spec,
            (node) => (checked.nodes.length > 0 ? machineFor(known, node) : undefined),
            checked,
          );
    const live = [...running.values()].flatMap(({ etcd, endpoint }) =>
      etcd?.state === 'member' ? (endpoint ?? []) : [],
    );
    return {
      ...known,
      ...(!hasCredentials && { ledger: { state: 'unreadable', reason: 'no machine can be asked' } }),
      problems,
      identity,
      facts,
      configs: { ...checked, problems: [...checked.problems, ...inContainers] },
      kubernetes,
      endpoints: await Promise.all(
        [...new Set([identity?.endpoint ?? [], live].flat())].map((url) => this.#resolve(url, facts)),
      ),
      extensions: await this.#askFactory(checked, known),
      cni: objects && {
        objects: objects.map((it) =>
          describeObject(secretNames ? { ...it, name: MASK, namespace: it.namespace && MASK } : it),
        ),
        applied: cniIsDue === undefined ? hasRun && (await isCniOnRecord(cluster, spec)) : !cniIsDue,
      },
      schedules: await schedules,
      matchDisk: matchDiskExpression,
      now: cluster.now(),
    };
  }

  #forget(test: (machine: Machine | undefined) => boolean): void {
    for (const address of this.#asked.keys())
      if (test(this.#machines.get(address))) {
        this.#asked.delete(address);
        this.#machines.delete(address);
      }
  }

  /** A removal is about one machine, and does not wait long for another that is down. */
  #shortened(): Cluster {
    const { command } = this.#request;
    return isErasing(command) && command !== 'retire' ? withShortCalls(this.#cluster) : this.#cluster;
  }

  #once(address: string, read: () => Promise<Machine | undefined>): Promise<Machine | undefined> {
    const asked =
      this.#asked.get(address) ?? read().then((machine) => (machine && this.#machines.set(address, machine), machine));
    this.#asked.set(address, asked);
    return asked;
  }

  #ask(
    { address, role }: Pick<AppliedMember, 'address' | 'role'>,
    more: Partial<Asking> = {},
    compare?: (seen: Sighting) => Promise<Machine>,
  ): Promise<Machine | undefined> {
    const { command } = this.#request;
    const cluster =
      command === 'replace' || command === 'start' || command === 'release' || (command === 'remove' && more.node)
        ? this.#shortened()
        : this.#cluster;
    return this.#once(address, async () => {
      const seen = await SharedConnection.during((connection) =>
        readMachine(cluster, address, connection, { role, withEtcd: true, ...more }),
      );
      return compare ? compare(seen) : seen.machine;
    });
  }

  async #askLease(lease: string | undefined): Promise<Machine | undefined> {
    return lease === undefined ? undefined : this.#once(lease, () => readBlankMachine(this.#shortened(), lease));
  }

  async #askDeclared({ hasCredentials, configs }: Inputs, { ledger, applied }: Records): Promise<void> {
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
    await Promise.all([
      ...spec.nodes.map(async (node) => {
        const { state } = (await ask(node, node)) ?? {};
        const replaced = request.command === 'replace' && request.node === node.name;
        if (replaced || (state !== 'running' && state !== 'foreign')) await this.#askLease(node.maintenanceAddress);
        const earlier = state === 'running' ? undefined : recorded.find((it) => it.name === node.name && elsewhere(it));
        if (earlier) await ask(earlier, node);
      }),
      ...(recordOf(ledger)?.controlPlanes ?? [])
        .filter((it) => elsewhere(it) && !spec.nodes.some(({ name }) => name === it.name))
        .map((it) => this.#ask({ ...it, role: 'controlplane' })),
    ]);
    // A control plane that is on record may hold a vote, or stand in the way of a machine that is to be installed.
    const installs = [...this.#machines.values()].some(({ state }) => state === 'maintenance');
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
  async #askLeaving(known: Pick<Survey, 'spec' | 'machines' | 'ledger' | 'applied' | 'kubernetes'>): Promise<void> {
    const request = this.#request;
    if (request.command !== 'remove' && request.command !== 'replace' && request.command !== 'destroy') return;
    for (let asked = -1; asked < this.#asked.size;) {
      asked = this.#asked.size;
      const candidates = candidatesFor(request, knownMachines(known), this.#machines);
      await Promise.all(candidates.flatMap(({ member }) => [this.#ask(member), this.#askLease(leaseOf(member))]));
    }
  }

  /** Only a removal, a hold and a cluster without discovery, depend on where the endpoint leads. */
  async #resolve(url: string, facts: ConfigFacts | undefined): Promise<ResolvedEndpoint> {
    const { command } = this.#request;
    return isErasing(command) || command === 'hold' || !facts?.discovery
      ? resolveEndpoint(url)
      : { url, addresses: [] };
  }

  /** A login that may not see the schedules changes none. */
  async #schedules(): Promise<ScheduleEdit[]> {
    const { command, spec } = this.#request;
    if (command !== 'apply' && command !== 'remove' && command !== 'replace' && command !== 'destroy') return [];
    return this.#cluster.runs.scheduleEdits(spec, command === 'destroy').catch(() => []);
  }

  /** Asks the Image Factory, once each, about the schematics that a machine has and is to get. */
  async #askFactory(
    { nodes }: CheckedConfigs,
    known: Pick<Survey, 'machines' | 'applied'>,
  ): Promise<Survey['extensions']> {
    const { extensionsOf, signal } = this.#cluster;
    const ids = nodes.flatMap(({ node, facts }) => {
      const machine = machineFor(known, node);
      if (machine?.state === 'maintenance') return schematicsToCompare(machine.image, facts.installer);
      const software = machine?.state === 'running' ? machine.comparison?.software : undefined;
      const [from, to] = software ? [schematicOf(software.running), wantedInstaller(software)?.build?.schematic] : [];
      return from && to && to !== from ? [from, to].filter((it) => it !== PLAIN_SCHEMATIC) : [];
    });
    for (const id of ids) if (!this.#extensions.has(id)) this.#extensions.set(id, extensionsOf?.(id, signal));
    const answers = await Promise.all([...this.#extensions].map(async ([id, answer]) => ({ id, names: await answer })));
    return new Map(answers.flatMap(({ id, names }) => (names ? [[id, names]] : [])));
  }
}
