import { toMs } from '../../domain/duration.js';
import type { ClusterIdentity } from '../../domain/plan.js';
import { label, listOf } from '../../domain/problems.js';
import type { Gates, RollAction, RollNode, RollNodePlan, RollPlan, RollResult } from '../../domain/roll/types.js';
import type { Spec, SpecNode } from '../../domain/spec/schema.js';
import { controlPlanesOf, memberOf, membersOf, accessOf } from '../../domain/spec/views.js';
import type { Audit } from '../run/audit.js';
import { failureOf } from '../run/failures.js';
import type { Run } from '../run/run.js';
import { storeKubeconfig } from '../first-boot/steps.js';
import { configuredPart } from './plan.js';

/** A list that was cut short may hide one. */
const NAMING_PATHS = /^(HostnameConfig|machine\.network\.hostname|machine\.kubelet|Kube(let|Node)Config|and \d+ more)/;

/** The nodes of one roll, and what has become of each. */
export class Rolling {
  readonly #run: Run;
  readonly #audit: Audit;
  readonly #spec: Spec;
  readonly #plan: RollPlan;
  readonly #nodes: Map<string, SpecNode>;
  readonly #actions = new Map<string, RollAction>();
  #kubernetesNames = new Map<string, string>();
  #gates: Gates = { etcd: false, ready: false };
  readonly #warnings: string[] = [];

  constructor(run: Run, audit: Audit, spec: Spec, plan: RollPlan) {
    this.#run = run;
    this.#audit = audit;
    this.#spec = configuredPart(spec, plan);
    this.#plan = plan;
    this.#nodes = new Map(spec.nodes.map((node) => [node.name, node]));
    for (const node of plan.nodes) {
      if (node.action !== 'update') this.#settle(node, node.state === 'configured' ? 'unchanged' : 'skipped');
    }
  }

  /** A cluster whose first boot is unfinished may need this very change, so its nodes are held only to what it has. */
  async chooseGates(identity: ClusterIdentity): Promise<void> {
    const { etcdRunning, bootstrap, nodes } = this.#plan;
    if (!etcdRunning && bootstrap.ledger?.state !== 'confirmed') {
      this.#warnings.push('etcd has not been seen running, so no node was drained, or awaited in etcd or Kubernetes.');
      return;
    }
    await storeKubeconfig(this.#run, this.#spec, identity);
    const { names, noneReady } = await this.#run.step(
      'findKubernetesNames',
      { access: this.#access(), members: membersOf(this.#spec) },
      {
        summary: 'Find the Node of each machine',
        waitingFor: "the list of Kubernetes's nodes",
        budget: this.#spec.timeouts.reach,
      },
    );
    this.#kubernetesNames = new Map(names);
    // With a single node, an earlier roll may itself be why none is Ready.
    this.#gates = {
      etcd: true,
      ready: !noneReady || (nodes.length === 1 && nodes.some(({ change }) => change?.resumed)),
    };
    if (!this.#gates.ready)
      this.#warnings.push('No Kubernetes node was Ready before the roll, so none was awaited as Ready.');
  }

  /** Rolls these batches in their order, and fails after the first in which a node fails. */
  async roll(batches: RollNodePlan[][], sendOnly = false): Promise<void> {
    const spec = this.#spec;
    const all = batches.flat();
    const only = all.length === 1 ? all[0] : undefined;
    for (const { name } of all) {
      this.#run.node(name, 'rolling');
      this.#audit.node(name, { action: 'started', after: null });
    }
    const input = {
      access: this.#access(),
      settings: spec.roll,
      controlPlanes: controlPlanesOf(spec).map((node) => memberOf(spec, node)),
      gates: this.#gates,
      onMesh: spec.mesh?.clusterTraffic ?? false,
      sendOnly,
      batches: batches.map((batch) => batch.flatMap((node) => this.#rollNode(node) ?? [])),
    };
    const who = only
      ? label(only)
      : listOf(
          all.map(({ name }) => name),
          5,
        );
    const outcomes = await this.#run.step('rollNodes', input, {
      summary: `Bring ${who} to the pinned config${all.some(({ change }) => change?.reboot) ? ', with a reboot' : ''}`,
      waitingFor: `${only ? 'it' : who} to take the pinned config`,
      node: only?.name,
      budget: `${batches.length * (toMs(spec.timeouts.reach) + toMs(spec.roll.drainTimeout) + toMs(spec.timeouts.converge))}ms`,
    });

    const ended = new Map(outcomes.map((outcome) => [outcome.name, outcome]));
    for (const node of all) {
      const outcome = ended.get(node.name);
      if (outcome && 'problems' in outcome) this.#audit.node(node.name, { action: 'failed' });
      else this.#settle(node, outcome?.action ?? this.#actions.get(node.name));
    }
    const problems = outcomes.flatMap((outcome) => ('problems' in outcome ? outcome.problems : []));
    if (problems.length === 0) return;
    const untouched = this.#plan.nodes
      .filter(({ name }) => !this.#actions.has(name) && !ended.has(name))
      .map(({ name }) => name);
    const rest = untouched.length > 0 ? ` The roll stopped there, and left ${listOf(untouched)} untouched.` : '';
    throw failureOf(problems.map((problem) => ({ ...problem, message: problem.message + rest })));
  }

  result(): RollResult {
    const nodes = this.#plan.nodes.map(({ name, address }) => ({
      name,
      address,
      action: this.#actions.get(name) ?? 'unchanged',
    }));
    const those = (wanted: RollAction): string[] =>
      nodes.filter(({ action }) => action === wanted).map(({ name }) => name);
    const [staged, skipped] = [those('staged'), those('skipped')];
    const warnings = [
      ...this.#warnings,
      ...(staged.length > 0
        ? [
            `Staged, and not converged before a reboot: ${listOf(staged)}. To reboot them in order, set their mode to reboot and run: firstboot up`,
          ]
        : []),
      ...(skipped.length > 0
        ? [
            `Skipped, since they are in maintenance mode or wait for bootstrap: ${listOf(skipped)}. A first boot takes them on: firstboot up`,
          ]
        : []),
    ];
    return {
      cluster: this.#spec.cluster,
      nodes,
      converged: staged.length === 0,
      ...(warnings.length > 0 && { warnings }),
    };
  }

  #access(): ReturnType<typeof accessOf> & Pick<Spec, 'kubeconfig'> {
    return { ...accessOf(this.#spec), kubeconfig: this.#spec.kubeconfig };
  }

  #rollNode({ name, change }: RollNodePlan): RollNode | undefined {
    const node = this.#nodes.get(name);
    const mayBeRenamed = change?.resumed === true || (change?.paths.some((path) => NAMING_PATHS.test(path)) ?? false);
    return (
      node && { ...node, ...memberOf(this.#spec, node), kubernetesName: this.#kubernetesNames.get(name), mayBeRenamed }
    );
  }

  /** No action means that the roll stopped before this node's turn. */
  #settle({ name, liveDigest }: RollNodePlan, action: RollAction | undefined): void {
    const atPin = action !== undefined && action !== 'staged' && action !== 'skipped';
    if (action) this.#actions.set(name, action);
    this.#run.node(name, action ?? 'pending');
    this.#audit.node(name, {
      action: action ?? 'untouched',
      after: (atPin ? this.#nodes.get(name)?.configDigest : liveDigest) ?? null,
    });
  }
}
