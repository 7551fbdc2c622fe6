// One run of a workflow. Each activity has its effect on the world, and is judged against the promises as it does.
import { setImmediate } from 'node:timers/promises';
import { type AppliedRecord, emptied } from '../../../src/domain/applied.js';
import { atStage, blankRecord, distinctNodes } from '../../../src/domain/bootstrap/record.js';
import { decideRetirement } from '../../../src/domain/bootstrap/retirement.js';
import { nodesBehind } from '../../../src/domain/etcd.js';
import { gateProblems, objections } from '../../../src/domain/gates/judge.js';
import { gatedWith, nextNode } from '../../../src/domain/gates/steps.js';
import {
  adviceOnAbsence,
  afterRestore,
  holdOf,
  notStartedProblem,
  withoutHold,
  withReleased,
} from '../../../src/domain/hold.js';
import { etcdEvidence } from '../../../src/domain/machine.js';
import { beyond, remainingSteps } from '../../../src/domain/plan/held.js';
import { membersIn, ofThisLife } from '../../../src/domain/plan/members.js';
import type { AnyPlan, CommandRequest } from '../../../src/domain/plan/plan.js';
import { isChange, stepsOf } from '../../../src/domain/plan/steps.js';
import { HELD, type Survey } from '../../../src/domain/plan/survey.js';
import { nodeProblem, type Problem, ProblemError, throwIfAny } from '../../../src/domain/problems.js';
import { nodesOf } from '../../../src/domain/removal/presence.js';
import { decideLeave } from '../../../src/domain/removal/quorum.js';
import {
  withDeparted,
  withInstalling,
  withLeaving,
  withMembers,
  withNodesApplied,
  withReached,
} from '../../../src/domain/removal/record.js';
import { quorumRisk } from '../../../src/domain/roll/quorum.js';
import { controlPlanesOf } from '../../../src/domain/spec/views.js';
import { componentsOf } from '../../../src/domain/upgrade/components.js';
import { holdBack } from '../../../src/domain/upgrade/software.js';
import { configOf, CONFIGS, minorIn } from './file.js';
import { assess, host, planFor, planRestore, unresolvedProblem, workflows } from './product.js';
import { type Box, isControlPlane, type World } from './world.js';

/** Takes a guard away, by showing the planners what it wants to see. */
export type Mutant = (survey: Survey) => Survey;

export class Violation extends Error {
  override name = 'Violation';
}

const WORKFLOWS = {
  up: 'applyCluster',
  remove: 'removeNode',
  replace: 'replaceNode',
  destroy: 'destroyCluster',
  restore: 'restoreCluster',
  hold: 'holdNode',
  release: 'releaseNode',
  shutdown: 'shutdownCluster',
  start: 'startCluster',
} as const;
export type Command = keyof typeof WORKFLOWS;

const heldBack = new Map<string, string>();

function stuck(what: string): never {
  throw new ProblemError({ type: 'ConvergenceTimeout', message: `Waited for ${what}.`, next: 'Start again.' });
}

export class Run {
  request!: CommandRequest;
  /** The plan that a person would have been shown, and the one that is being walked. */
  shown!: AnyPlan;
  plan!: AnyPlan;
  violation: string | undefined;

  constructor(
    readonly world: World,
    readonly mutant: Mutant = (survey) => survey,
  ) {}

  /** It is terminated after `lasts` activities. Returns its problems, and the warnings of one that succeeds. */
  async start(
    command: Command,
    input: unknown,
    lasts = Infinity,
  ): Promise<{ problems: Problem[]; warnings: string[] }> {
    const { world } = this;
    const boxes = () => world.boxes.map(({ rebuilds: _, ...box }) => box);
    const state = (): string => JSON.stringify([boxes(), world.members, [...world.nodes], world.backupScheduled]);
    const before = state();
    const outcome = await new Promise<{ problems: Problem[]; warnings: string[] }>((resolve, reject) => {
      host.act = async (name, given: { step: number; node: string }) => {
        if (lasts-- <= 0) return new Promise(() => resolve({ problems: [], warnings: [] }));
        const result = this.#activities[name]?.(this.plan?.steps[given.step], given);
        world.settle();
        return result;
      };
      workflows[WORKFLOWS[command]](input as never, { yes: true }).then(
        ({ warnings = [] }) => resolve({ problems: [], warnings }),
        (error) => (error.details ? resolve({ problems: error.details[0].problems, warnings: [] }) : reject(error)),
      );
    });
    // The other branches of a terminated run end at their next activity, which must not be the next run's.
    await setImmediate();
    this.#hold(
      8,
      state() === before || !this.shown || this.shown.steps.some(isChange),
      'a plan with no change has changed something',
    );
    if (this.violation) throw new Violation(this.violation);
    return outcome;
  }

  #hold(promise: number, kept: boolean, otherwise: string): void {
    if (!kept) this.violation ??= `Promise ${promise}: ${otherwise}`;
  }

  #draft(): AnyPlan {
    const { request, world } = this;
    const survey = this.mutant(world.survey(request));
    if (request.command !== 'restore') return planFor(survey, request);
    const snapshot = { id: 'latest', hash: 'hash', versions: { kubernetes: `v1.${world.backup}.0` } };
    return planRestore(survey, request, { snapshot, location: '', warnings: [], canSave: true, token: 'token' });
  }

  #amend(change: (record: AppliedRecord) => AppliedRecord): void {
    const { world } = this;
    const last = ofThisLife(world.applied, 'id', world.ledgerView);
    world.applied = change({
      members: [],
      ...last,
      formatVersion: 1,
      cluster: 'lab',
      idHash: 'id',
      generation: world.ledger?.generation ?? 0,
    });
  }

  #record(names: (name: string) => boolean, more = (record: AppliedRecord) => record): void {
    const members = membersIn(this.plan.nodes.filter(({ name }) => names(name)));
    this.#amend((record) =>
      more(
        withMembers(
          record,
          members.map((it) => ({ ...it, etcdMemberId: this.world.at(it.address)?.member })),
          [],
        ),
      ),
    );
  }

  #configure(box: Box, name: string, images: Record<string, string> | undefined, held: readonly string[]): void {
    const { role, configDigest } = this.request.spec.nodes.find((it) => it.name === name)!;
    const pin = CONFIGS.get(configDigest)!;
    const key = JSON.stringify([configDigest, held, images]);
    if (!heldBack.has(key)) heldBack.set(key, holdBack(pin.text, held, images ?? {})!);
    const others = this.world.hasQuorum ? this.world.apiMinors() : [];
    box.config = configOf(heldBack.get(key)!, role);
    box.address = box.config.facts.staticAddresses[0]!;
    const { kubelet, 'kube-apiserver': api } = box.config.named.images;
    const skewed = others.some((minor) => (api ? Math.abs(minorIn(api) - minor) > 1 : minorIn(kubelet) > minor));
    this.#hold(7, !skewed, `${name} got a Kubernetes that does not work with the API servers'`);
  }

  get #held() {
    return this.plan.nodes.filter(({ state }) => state === 'held');
  }

  /** A held node counts as absent, whether or not it runs. */
  #evidence(nodes) {
    return this.world.evidenceOf(nodes).map((it) => (holdOf(this.#held, it) ? etcdEvidence(it, HELD) : it));
  }

  #losesReplica(box: Box): void {
    const { world } = this;
    const isShort = (it: Box): boolean =>
      !world.isWhole(it) || this.#held.some(({ address }) => address === it.address);
    const serves = world.isWhole(box) && world.isReady(box.config!.facts.hostname!);
    const others = world.replicas().filter((it) => it !== box);
    this.#hold(7, !serves || !others.some(isShort), 'the volume fell two copies short');
    if (box.rebuilds !== undefined) box.rebuilds = 3;
  }

  #departure({ node }) {
    const { departures, survivors, command } = this.plan;
    const { member, action } = departures.find((it) => it.member.address === node.address);
    return { member, action, survivors, replacing: command === 'replace' };
  }

  #formsOnce(box: Box): void {
    const { world } = this;
    this.#hold(1, !world.boxes.some(({ member }) => member && member !== 'left'), 'a second etcd was formed');
    [world.members, world.nodes] = [[], new Map()];
    world.enrol(box);
  }

  /** By name. Those that are missing only wait for what the model does at once. */
  readonly #activities = {
    lockCluster: () => ({ cluster: 'lab', runId: 'run' }),
    makePlan: (_, request) => {
      this.request = request;
      return { plan: (this.shown = this.plan = this.#draft()), version: 1, needsApproval: false };
    },
    planAgain: () => {
      const plan = this.#draft();
      const problems = plan.problems.length > 0 ? plan.problems : beyond(this.plan, plan, this.request.spec);
      return { plan: (this.plan = { ...plan, problems, steps: remainingSteps(this.plan, plan.steps) }), version: 2 };
    },
    applyConfig: ({ node, hardware, images }) => {
      const { world, shown, request } = this;
      const box = world.at(node.address);
      if (!box || box.config || box.serial !== hardware.serial)
        return stuck(`the machine that was shown for ${node.name}`);
      const recorded = ofThisLife(world.applied, 'id', world.ledgerView)?.members.find(
        ({ name }) => name === node.name,
      )?.hardware;
      const declared = request.spec.nodes.find(({ name }) => name === node.name)?.identity;
      this.#hold(2, !box.precious, 'a disk with data was erased');
      this.#hold(
        2,
        !recorded || recorded.serial === box.serial || declared?.serial === box.serial,
        `a stranger got the keys as ${node.name}`,
      );
      this.#hold(
        8,
        stepsOf(shown.steps, 'install', 'repair').some((it) => it.hardware.serial === box.serial),
        'an install was not shown',
      );
      this.#hold(
        7,
        !world.voters().some(({ config }) => config?.facts.hostname === node.name),
        'a join would evict a running member',
      );
      this.#configure(
        box,
        node.name,
        images,
        componentsOf(node.role).filter((it) => images?.[it]),
      );
      if (node.role === 'controlplane') this.#amend((record) => withInstalling(record, this.plan, node));
      return { action: 'applied' };
    },
    applyChange: (step, { node: name }) => {
      const { world, plan, request } = this;
      const turn = step.kind === 'update' ? step : step.batches.flat().find((it) => it.name === name);
      const { address, hardware } = plan.nodes.find((it) => it.name === name)!;
      const box = world.at(turn.movesFrom ?? address)!;
      const { allowDowntime } = request.spec.roll;
      if (isControlPlane(box) && plan.gates.etcd && !turn.goesBack) {
        const controlPlanes = [...world.boxes, ...world.off]
          .filter(isControlPlane)
          .map((it) => ({ name: it.config!.facts.hostname!, address: it.address }));
        const risk = quorumRisk({ name, address: box.address }, this.#evidence(controlPlanes), {
          down: turn.reboot ?? false,
          allowDowntime,
        });
        throwIfAny(risk ? [risk.problem] : []);
        const left = world.voters().filter((it) => it !== box).length;
        this.#hold(
          7,
          !turn.reboot || allowDowntime || !world.voters().includes(box) || left > world.members.length / 2,
          `the reboot of ${name} cost the quorum`,
        );
      }
      this.#hold(
        2,
        box.serial === hardware?.serial && box.config?.digest === turn.from,
        `${name} is not as it was shown`,
      );
      if (turn.reboot && !turn.goesBack && !plan.gates.apiDown) this.#losesReplica(box);
      this.#configure(box, name, box.config!.named.images, turn.held ?? []);
      this.#hold(2, box.config!.digest === turn.to, `${name} got another config than was shown`);
      return turn.reboot ? 'rebooted' : 'updated';
    },
    awaitConvergence: ({ node }) => this.world.at(node.address)?.config ?? stuck(`${node.name} to converge`),
    passGates: (step, { closing }) => {
      const { world, plan, request } = this;
      for (let looks = 0; ; looks += 1, world.passTime()) {
        const { gates, nodes } = this.mutant(world.survey(request)).kubernetes;
        if (!gates) return;
        const nameOf = ({ node, movesFrom }) => world.at(movesFrom ?? node.address)?.config?.facts.hostname;
        const turn = closing ? [] : gatedWith(plan.steps, step).map((it) => nextNode(it, nameOf(it), nodes));
        const held = objections(gates, request.spec.roll, turn);
        if (held.length === 0 || looks > 5) return throwIfAny(gateProblems(held, undefined, 'The gates hold'));
      }
    },
    recordHold: ({ node, running }) => {
      if (running && !this.plan.gates.apiDown) this.#losesReplica(this.world.at(node.address)!);
      this.#amend((record) => ({
        ...record,
        held: [...(withoutHold(record, node).held ?? []), { ...node, since: '' }],
      }));
    },
    quiesce: () => {
      const nodes = [
        ...(this.world.applied?.shutdown?.nodes ?? []),
        ...stepsOf(this.plan.steps, 'powerOff').flatMap((it) => it.nodes),
      ];
      this.#amend((record) => ({ ...record, shutdown: { since: '', nodes, cordoned: [], hibernated: [] } }));
      return [];
    },
    powerOff: ({ nodes }) => {
      const { world, request } = this;
      const hadQuorum = world.hasQuorum && !world.applied?.shutdown;
      for (const { address, hardware } of nodes) {
        const box = world.at(address)!;
        this.#hold(2, box.serial === hardware.serial, 'another machine was powered off than was shown');
        [world.boxes, world.off] = [world.boxes.filter((it) => it !== box), [...world.off, box]];
      }
      this.#hold(7, !hadQuorum || world.hasQuorum || request.spec.roll.allowDowntime, 'a hold cost the quorum');
    },
    awaitMachines: ({ nodes }) => {
      const absent = nodes.find(({ address }) => !this.world.at(address)?.config);
      if (absent)
        throwIfAny([
          nodeProblem('ConvergenceTimeout', absent, 'is not back', adviceOnAbsence(this.plan.command, absent)),
        ]);
    },
    releaseHeld: ({ nodes, untilStart }) => {
      const { world, plan } = this;
      const hasOwnApi = nodes.some(({ address }) => world.hasQuorum && world.voters().includes(world.at(address)!));
      if (!untilStart && !hasOwnApi && plan.gates.apiDown) stuck('the Kubernetes API');
      this.#amend((record) => nodes.reduce(withReleased, record));
    },
    resume: () => {
      const { world } = this;
      if (!world.voters().some(({ config }) => world.leadsToApi(config!.facts.endpoint)))
        throwIfAny([notStartedProblem('Waited for the Kubernetes API.')]);
      this.#amend((record) => ({ ...record, shutdown: undefined }));
    },
    awaitNode: () => ({ cordoned: false }),
    bootstrapOnce: () => {
      const { world, request } = this;
      const { plan, bootstrapProblems } = assess(this.mutant(world.survey({ command: 'apply', spec: request.spec })));
      throwIfAny(bootstrapProblems);
      if (plan.bootstrap.action === 'wait')
        throw new ProblemError(unresolvedProblem(plan.bootstrap, plan.bootstrap.reason, 'long'));
      if (plan.bootstrap.action === 'bootstrap') {
        this.#hold(1, world.ledger?.state !== 'confirmed', 'an empty etcd was formed in the place of a lost one');
        this.#formsOnce(
          world.at(controlPlanesOf(request.spec).find(({ name }) => name === plan.bootstrap.target)!.address)!,
        );
        world.backup = world.apiMinors()[0];
      }
      const record =
        world.ledger?.state === 'restoring' ? atStage(world.ledger, 'abandoned') : (world.ledger ?? blankRecord('lab'));
      world.ledger = { ...record, state: 'confirmed', controlPlanes: distinctNodes(controlPlanesOf(request.spec)) };
      return 'performed';
    },
    awaitEtcd: ({ voters }) => {
      const controlPlanes = controlPlanesOf(this.request.spec).filter(({ name }) => voters?.includes(name) ?? true);
      const [behind] = nodesBehind(this.world.evidenceOf(controlPlanes), new Map());
      if (behind)
        throw new ProblemError({
          type: 'EtcdUnresolved',
          node: behind.name,
          message: behind.reason,
          next: behind.remedy,
        });
    },
    storeKubeconfig: () => ({}),
    awaitKubernetes: () => (this.world.leadsToApi(this.plan.identity?.endpoint) ? [] : stuck('the Kubernetes API')),
    awaitCni: () => {
      for (const { name, address } of this.request.spec.nodes.filter((it) => !holdOf(this.#held, it)))
        if (!this.world.isReady(this.world.at(address)?.config?.facts.hostname ?? name)) stuck(`${name} to be Ready`);
      return [];
    },
    deleteStaleNode: ({ name }) => void this.world.nodes.delete(name),
    pullImages: () => void (this.world.manifestsDue = true),
    syncManifests: () => {
      this.world.manifestsDue = false;
      return [];
    },
    takeSnapshot: () => {
      if (!this.world.hasQuorum) stuck('a snapshot');
      this.world.backup = Math.min(...this.world.apiMinors());
      return { backup: { id: 'latest' } };
    },
    changeSchedules: () => {
      this.world.backupScheduled = Boolean(this.request.spec.backup) && this.plan.command !== 'destroy';
      return [];
    },
    recordApplied: ({ reached, only, replaced }, { step }) => {
      const { spec } = this.request;
      const installed = stepsOf(this.plan.steps.slice(0, step), 'install', 'repair', 'await').map(
        ({ node }) => node.name,
      );
      const configured = this.plan.nodes.flatMap(({ name, state }) => (state === 'configured' ? name : []));
      this.#hold(
        8,
        !reached ||
          spec.nodes.every(
            (it) => holdOf(this.#held, it) || this.world.at(it.address)?.config?.digest === it.configDigest,
          ),
        'a spec that does not run was recorded as applied',
      );
      this.#record(
        (name) => (only?.includes(name) ?? true) && [...installed, ...configured].includes(name),
        (record) =>
          reached
            ? withReached(record, spec, { at: '', runId: 'run' })
            : {
                ...(only ? withNodesApplied(record, spec, only) : record),
                replacing: record.replacing?.filter((it) => it !== replaced),
              },
      );
    },
    recordInstalled: (_, { nodes }) =>
      this.#record(
        (name) => nodes.includes(name) || this.plan.nodes.some((it) => it.name === name && it.state === 'configured'),
      ),
    recordLeaving: (step) => {
      const { member, replacing } = this.#departure(step);
      this.#amend((record) => withLeaving(record, member, replacing));
    },
    leaveEtcd: (step) => {
      const { world } = this;
      const { member, action, survivors, replacing } = this.#departure(step);
      const evidence = this.#evidence([...survivors, ...(action === 'reset' ? [member] : [])]);
      const decision = decideLeave({ member, survivors, evidence, replacing });
      if (decision.action === 'refuse') throw new ProblemError(decision.problem);
      if (decision.action === 'remove') world.members = world.members.filter(({ id }) => id !== decision.entry.id);
      this.#hold(7, world.hasQuorum, `taking ${member.name} out cost the quorum`);
      // A member that has left has no etcd until it is reset.
      if (action === 'reset') world.at(member.address)!.member = 'left';
    },
    resetMachine: (step) => {
      const { world, request } = this;
      const box = world.at(step.node.address)!;
      if (step.action !== 'reset') return;
      const ownFile = request.spec.nodes.some(({ address }) => !address.startsWith('192.0.2.1'));
      const ownMachine = !box.address.startsWith('192.0.2.1');
      this.#hold(
        7,
        request.command === 'destroy' ? ownFile || !ownMachine : step.node.name === request.node,
        'a machine that was not named was erased',
      );
      this.#hold(7, request.command === 'destroy' || !world.voters().includes(box), 'a member of etcd was erased');
      if (request.command !== 'destroy') this.#losesReplica(box);
      Object.assign(box, { config: undefined, member: undefined, hasTalos: true, rebuilds: undefined });
    },
    deleteLeftNode: (step) => {
      const { member, replacing } = this.#departure(step);
      const neighbours = this.request.spec.nodes.filter(({ name }) => !replacing || name !== member.name);
      const nodes = [...this.world.nodes].map(([name, { address }]) => ({
        name,
        addresses: [address],
        ready: this.world.isReady(name),
      }));
      for (const { name } of nodesOf(member, neighbours, nodes)) this.world.nodes.delete(name);
      return [];
    },
    recordDeparted: (step) => {
      const { world, request } = this;
      const { member, action, replacing } = this.#departure(step);
      const handedOn = request.spec.nodes.some(
        ({ name, address }) => address === member.address && name !== member.name,
      );
      if (world.ledger && !handedOn)
        world.ledger = {
          ...world.ledger,
          controlPlanes: world.ledger.controlPlanes.filter(({ address }) => address !== member.address),
        };
      this.#amend((record) => withDeparted(record, request.spec, member, { erased: action !== 'forget', replacing }));
    },
    retire: (request) => {
      const { world } = this;
      const controlPlanes = world.evidenceOf(
        distinctNodes(controlPlanesOf(this.request.spec), world.ledger?.controlPlanes ?? []),
      );
      const decision = decideRetirement({
        cluster: 'lab',
        record: world.ledger,
        controlPlanes,
        request,
        runId: 'run',
        now: 0,
      });
      if (decision.action === 'refuse') return throwIfAny(decision.problems);
      [world.ledger, world.members] = [decision.record, []];
      return decision.record.generation;
    },
    recordDestroyed: () => this.#amend((record) => ({ ...emptied(record), reached: undefined, installing: undefined })),
    saveSurvivor: () => ({ warnings: [] }),
    emptyControlPlanes: () => {
      const { world, request, plan } = this;
      this.#hold(7, !world.hasQuorum || request.replaceRunning, 'a running etcd was wiped');
      const controlPlanes = distinctNodes(controlPlanesOf(request.spec), world.ledger?.controlPlanes ?? []).filter(
        ({ address }) => !plan.order.gone.includes(address),
      );
      const restore = {
        snapshot: 'latest',
        hash: 'hash',
        token: 'token',
        at: '',
        runId: 'run',
        stage: 'wiping',
      } as const;
      world.ledger = atStage({ ...(world.ledger ?? blankRecord('lab')), controlPlanes, restore }, 'wiping');
      for (const { address } of controlPlanesOf(request.spec))
        Object.assign(world.at(address) ?? {}, { member: undefined });
    },
    recoverEtcd: ({ node }) => {
      const { world, request } = this;
      if (world.ledger?.restore?.stage === 'wiping')
        this.#formsOnce(world.at(request.spec.nodes.find(({ name }) => name === node)!.address)!);
      world.ledger = atStage(world.ledger!, 'done');
      return node;
    },
    readBackCluster: ({ gone }) => {
      this.#amend((record) => ({
        ...afterRestore(record),
        members: record.members.filter(({ address }) => !gone.includes(address)),
      }));
      return { kubeSystemUid: 'uid', warnings: [] };
    },
    restartKubelets: () => ({ restarted: [], warnings: [] }),
  };
}
