// A run's place in its plan, and what it has done so far.
import { CancellationScope } from '@temporalio/workflow';
import type { ActivityInput, ActivityOutput, MoreInput, StepActivity } from '../activities/index.js';
import { heldWarning } from '../domain/hold.js';
import type { IngressResult } from '../domain/ingress/result.js';
import type { AnyPlan } from '../domain/plan/plan.js';
import { type PlanStep, stepsOf } from '../domain/plan/steps.js';
import { type Problem, throwIfAny } from '../domain/problems.js';
import type { BootstrapOutcome, KubeconfigSummary, PowerAction } from '../domain/results.js';
import type { RollAction } from '../domain/roll/types.js';
import type { Spec } from '../domain/spec/schema.js';
import type { Member, NodeRef } from '../domain/spec/views.js';
import type { Pace } from './children.js';
import { Pause } from './pause.js';
import { Audit } from './run/audit.js';
import type { Change } from './run/lock.js';
import { Run, type ShownActivity } from './run/run.js';

/** What the steps have found out, for later steps and for the result. */
interface Done {
  bootstrap: BootstrapOutcome;
  kubeconfig: KubeconfigSummary;
  /** The Kubernetes nodes that the spec does not declare. */
  undeclared: Member[];
  healthy: true;
  snapshot: string;
  schedules: string[];
  ingress: IngressResult;
  manifestWarnings: string[];
  generation: number;
  recoveredOn: string;
  kubeSystemUid: string;
  kubeletsRestarted: string[];
}

export class Walk implements Change {
  readonly run: Run;
  readonly audit: Audit;
  readonly spec: Spec;
  readonly pause: Pause;
  /** The plan that was approved. */
  readonly first: AnyPlan;
  /** The plan that is being walked, and the step that is being taken. */
  plan: AnyPlan;
  index = 0;
  readonly done: Partial<Done> = {};
  readonly warnings: string[] = [];
  /** The nodes that have taken their first config, and what has become of each that was to get another. */
  readonly installed = new Set<string>();
  readonly changed = new Map<string, RollAction>();
  readonly powered = new Map<string, PowerAction>();
  /** The backups of what a restore has replaced. */
  readonly saved = new Set<string>();
  /** Until when turns may begin, and the longest that one has taken. */
  readonly window: Pace = { closesAt: 0, longestMs: 0 };
  /** The step of the last turn that the gates have not looked back on. */
  unsettled: number | undefined;
  /** The workers that are being installed beside the steps. It resolves to their problems. */
  background: { ended: Promise<Problem[]>; scope: CancellationScope } | undefined;

  constructor({ run, audit, spec }: Change, pause: Pause, plan: AnyPlan, version: number | undefined) {
    [this.run, this.audit, this.spec, this.pause] = [run, audit, spec, pause];
    this.first = plan;
    this.plan = plan;
    this.#begin(version);
    this.warnings.push(...plan.nodes.filter(({ state }) => state === 'held').map(heldWarning));
    const waitedFor = new Set(stepsOf(plan.steps, 'install', 'repair', 'await').map(({ node }) => node.name));
    for (const { name, state, action } of plan.nodes) {
      if (waitedFor.has(name)) continue;
      const settled =
        state === 'held'
          ? 'held'
          : state === 'configured'
            ? action === 'none' && 'unchanged'
            : plan.command === 'update' && 'skipped';
      if (!settled) continue;
      run.node(name, settled);
      audit.node(name, { action: settled });
    }
  }

  get step(): PlanStep | undefined {
    return this.plan.steps[this.index];
  }

  /** Shows and records what has become of these nodes. */
  note(nodes: readonly NodeRef[], action: PowerAction): void {
    for (const { name } of nodes) {
      this.powered.set(name, action);
      this.run.node(name, action);
      this.audit.node(name, { action });
    }
  }

  /** For what must not stop halfway, or must not wait at all. */
  ignoreWindow(): void {
    this.window.closesAt = Number.MAX_SAFE_INTEGER;
  }

  /** Runs an activity of the present step. It reads the step from the store, and takes nothing of it from here. */
  act<Name extends StepActivity>(
    name: Name,
    shown: ShownActivity,
    more?: MoreInput<Name>,
    step = this.index,
  ): Promise<ActivityOutput<Name>> {
    return this.run.step(
      name,
      { step, node: shown.node, reach: this.spec.timeouts.reach, ...more } as ActivityInput<Name>,
      shown,
    );
  }

  /** Looks at the machines again, and goes on with the first step of a plan that does no more than this one showed. */
  async planAgain({ stale = false } = {}): Promise<void> {
    const { reach } = this.spec.timeouts;
    this.run.phase('preflight');
    const shown = {
      summary: 'Check the machines again, and plan what is left',
      waitingFor: 'the checks of the pins, configs and machines',
      budget: reach,
    };
    const { plan, version } = await this.run.step(
      'planAgain',
      { reach, stale, changed: this.plan.command === 'reboot' ? [...this.changed.keys()] : [] },
      shown,
    );
    throwIfAny(plan.problems);
    this.plan = plan;
    this.#begin(version);
  }

  #begin(version: number | undefined): void {
    this.index = 0;
    if (this.run.lock) this.run.lock = { ...this.run.lock, plan: version };
  }
}
