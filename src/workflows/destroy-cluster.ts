import { label, listOf, type Problem, throwIfAny } from '../domain/problems.js';
import { commandOf, leftoverWarnings, outcomeOf } from '../domain/removal/fate.js';
import { type DestroyInput, parseRequest, type RemovalRequest } from '../domain/removal/request.js';
import type { Departure, DestroyResult, RemovalPlan } from '../domain/removal/types.js';
import type { Role } from '../domain/spec/fields.js';
import { accessOf, coreOf } from '../domain/spec/views.js';
import { snapshotBefore } from './backup/snapshot.js';
import { loadRoutes } from './publish-ingress.js';
import { jobOf, recordAccessOf } from './removal/depart.js';
import { soundPlan } from './removal/plan.js';
import { allEnded, problemsOf } from './run/failures.js';
import { type Change, underLock } from './run/lock.js';
import { withRun } from './run/run.js';

type Request = RemovalRequest & { command: 'destroy' };

/** Returns every machine to maintenance mode, and retires the ledger record. Keys, backups and audit records stay. */
export function destroyCluster(input: DestroyInput): Promise<DestroyResult> {
  return withRun(async (run) => {
    const request = { command: 'destroy', ...parseRequest('destroy', input) } as const;
    const { spec } = request;
    const budget = spec.timeouts.reach;
    return underLock(run, spec, input, async (change) => {
      const plan = await soundPlan(run, request);
      run.show(
        spec.cluster,
        plan.departures.map(({ member }) => member),
      );
      change.audit.begin({ nodes: [], problems: [] });

      const snapshot = plan.hasQuorum ? await snapshotBefore(change, `the end of ${spec.cluster}`) : undefined;
      run.phase('schedules');
      const schedules = await run.step('deleteSchedules', accessOf(spec), {
        summary: 'Delete the schedules',
        waitingFor: 'the schedules',
        budget,
      });
      const warnings = [
        ...plan.warnings,
        ...(await withdrawRoutes(change)),
        ...plan.departures.flatMap(leftoverWarnings),
      ];
      // A worker that reboots needs the control planes for its certificate, and would not answer without them.
      await resetAll(change, request, plan, 'worker');
      await resetAll(change, request, plan, 'controlplane');

      const generation = await retire(change, request, plan);
      await run.step(
        'recordDestroyed',
        { ...recordAccessOf(change, plan), generation },
        {
          summary: 'End the alerts, and empty the applied record',
          waitingFor: 'the store',
          budget,
        },
      );
      const nodes = plan.departures.map(outcomeOf);
      return {
        cluster: spec.cluster,
        nodes,
        snapshot: snapshot?.id,
        schedules,
        generation,
        ...(warnings.length > 0 && { warnings }),
      };
    });
  });
}

/** A Caddy that is down does not keep a cluster alive. Returns warnings. */
async function withdrawRoutes({ run, spec }: Change): Promise<string[]> {
  if (!spec.ingress) return [];
  return loadRoutes(run, { ...spec, ingress: { ...spec.ingress, routes: [] } }).then(
    () => [],
    (error: unknown) => [
      `Its routes may still be in Caddy. ${problemsOf(error)[0]?.message} Once that is mended, run: firstboot destroy`,
    ],
  );
}

async function resetAll({ run, audit, spec }: Change, request: Request, plan: RemovalPlan, role: Role): Promise<void> {
  const departures = plan.departures.filter(({ member }) => member.role === role);
  const crowd = departures.length;
  run.phase(role === 'worker' ? 'workers' : 'control planes');
  const reset = async (departure: Departure): Promise<Problem[]> => {
    const { member, fate } = departure;
    try {
      if (fate !== 'forget') {
        run.node(member.name, 'resetting');
        audit.node(member.name, { action: 'started' });
        await run.step(
          'resetMachine',
          { ...jobOf(request, plan, departure), crowd },
          {
            summary: `Reset ${label(member)} to maintenance mode`,
            waitingFor: 'it to be in maintenance mode',
            node: member.name,
            budget: spec.timeouts.converge,
            crowd,
          },
        );
      }
    } catch (error) {
      audit.node(member.name, { action: 'failed' });
      return problemsOf(error, member.name);
    }
    const { outcome } = outcomeOf(departure);
    run.node(member.name, outcome);
    audit.node(member.name, { action: outcome });
    return [];
  };
  throwIfAny((await allEnded(departures.map(reset))).flat());
}

/** Retires the ledger record, which asks each control plane once more. Returns the next generation. */
async function retire({ run, spec }: Change, request: Request, plan: RemovalPlan): Promise<number> {
  const stopped = plan.departures.flatMap(({ member, fate }) => (fate === 'stop' ? member.name : []));
  if (plan.departures.some(({ member, fate }) => fate === 'stop' && member.role === 'controlplane')) {
    throwIfAny([
      {
        type: 'ResetFailed',
        message: `Talos has stopped the containers ${listOf(stopped)}, and cannot erase them. Their volumes still hold etcd's data, so the ledger is unchanged.`,
        next: `Delete them with their volumes. Then start new ones and run: ${commandOf(request)}; or run: ${commandOf({ ...request, gone: [...request.gone, ...stopped] })}`,
      },
    ]);
  }
  // One that has just been seen empty at its lease does not answer at its own address.
  const gone = plan.departures.flatMap(({ member: { role, address, maintenanceAddress = address }, fate }) =>
    role === 'controlplane' && (fate === 'forget' || maintenanceAddress !== address) ? address : [],
  );
  run.phase('retiring');
  const { generation } = await run.step(
    'retire',
    {
      core: coreOf(spec),
      request: {
        expectedGeneration: plan.generation,
        reason: 'firstboot destroy',
        gone: [...new Set([...gone, ...request.gone])],
      },
    },
    {
      summary: `Retire generation ${plan.generation}, if no control plane holds it`,
      waitingFor: 'the evidence of each control plane',
      budget: spec.timeouts.reach,
    },
  );
  return generation;
}
