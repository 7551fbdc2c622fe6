// A node's services, with the reason that each gives for its state.
import protobuf from 'protobufjs';
import { z } from 'zod';
import { describePullFailure } from '../pull-failure.js';
import { change, type ChangeResult } from './change.js';
import { onlyAnswer, succeeded } from './grpc-replies.js';
import type { Grpc } from './grpc.js';
import { lastWordsInEvent } from './last-words.js';
import type { Answer, AuthenticatedTarget } from './port.js';
import { scrubReasons } from './scrub.js';
import { SERVICE_STATES } from './values.js';

const CAUSES = [
  // This event quotes the service's log, in which any of the others can be.
  [/going to restart/, 'restarting', 'it keeps exiting and being restarted'],
  [/error verifying snapshot/, 'snapshot-unreadable', 'the uploaded snapshot is missing, or is no etcd database'],
  [/error recovering from the snapshot/, 'recovery-failed', 'the recovery from the snapshot failed'],
  [/failed to build initial etcd cluster/, 'gave-up-joining', 'it gave up joining etcd'],
  [/rpc not supported for learner/, 'learner', 'it is an etcd learner'],
  [/failed to pull image|error pulling image/, 'image-pull', 'it cannot pull its image'],
  [/^Waiting for .*time sync/, 'time-sync', 'it waits for time sync'],
  [/^Waiting for .*volume/, 'volume', 'it waits for a volume to be mounted'],
  [/^Waiting for /, 'dependency', 'it waits for another service or resource'],
  [/^Health check failed/, 'unhealthy', 'its health check fails'],
  [/^Health check successful/, 'healthy', 'its health check passes'],
  [/^(Running pre state|Creating service runner|Starting service|Started task|Process )/, 'starting', 'it is starting'],
  [/^(Service finished|Sending SIG)/, 'stopped', 'it was stopped'],
] as const;

export interface ServiceStatus {
  id: string;
  state: string;
  /** Undefined until its first check. */
  healthy: boolean | undefined;
  /** What its last event means. After `recovery-failed` etcd's directory is not empty, and has to be wiped again. */
  cause: (typeof CAUSES)[number][1] | 'other';
  reason: string;
  /** Of a service that keeps exiting, where its event has them and the config is given. */
  lastWords?: string | undefined;
  /** When its last event was, by the node's clock. A restart moves it. */
  changedAt: number;
}

export interface ServiceCalls {
  /** Given the node's config, an event that firstboot does not know is quoted too, less every value of that config. */
  services(target: AuthenticatedTarget, config?: string): Promise<Answer<ServiceStatus[]>>;
  /** Pods keep running. A kubelet whose Node is missing registers again. */
  restartKubelet(target: AuthenticatedTarget): Promise<ChangeResult<'not-yet'>>;
  /** Stops the pods and the services in order, and powers off. Talos's own drain is left out, as it needs Kubernetes. */
  shutdown(target: AuthenticatedTarget): Promise<ChangeResult>;
}

const { root } = protobuf.parse(`
  syntax = "proto3";
  message Reply { repeated Services messages = 1; }
  message Metadata { string error = 2; }
  message Services { Metadata metadata = 1; repeated Service services = 2; }
  message Service { string id = 1; string state = 2; Events log = 3; Health health = 4; }
  message Events { repeated Event events = 1; }
  message Event { string text = 1; Time time = 3; }
  message Time { int64 seconds = 1; int32 nanos = 2; }
  message Health { bool unknown = 1; bool healthy = 2; }
  message Restart { string id = 1; }
  message Shutdown { bool force = 1; }
`);
const RESTART_KUBELET = root.lookupType('Restart').encode({ id: 'kubelet' }).finish();
const SHUTDOWN = root.lookupType('Shutdown').encode({ force: true }).finish();

const event = z.object({ text: z.string(), time: z.object({ seconds: z.string(), nanos: z.number() }).nullable() });
const service = z.object({
  id: z.string().regex(/^[\w.-]{1,100}$/),
  state: z.string().refine((state) => SERVICE_STATES.includes(state)),
  log: z.object({ events: z.array(event) }).nullable(),
  health: z.object({ unknown: z.boolean(), healthy: z.boolean() }).nullable(),
});
const servicesIn = onlyAnswer(root.lookupType('Reply'), succeeded.extend({ services: z.array(service) }));

/** An exit, the next start, and a failed check or two. */
const LOOP_EVENTS = 4;
/** A kubelet that fails late in its start passes its health check for some seconds of each try. */
const SETTLED_MS = 30_000;

function statusOf({ id, state, log, health }: z.output<typeof service>, config: string | undefined): ServiceStatus {
  const { text: last = '', time } = log?.events.at(-1) ?? {};
  const changedAt = Number(time?.seconds ?? 0) * 1000 + Math.floor((time?.nanos ?? 0) / 1e6);
  // A service in a loop is starting most of the time, and only the events before that tell.
  const exitsIn = (count: number): string[] =>
    (log?.events ?? []).slice(-count).flatMap((it) => (it.text.includes('going to restart') ? it.text : []));
  const unsettled = !health?.healthy || (exitsIn(2 * LOOP_EVENTS).length > 1 && Date.now() - changedAt < SETTLED_MS);
  const text = (state === 'Running' && unsettled ? exitsIn(LOOP_EVENTS).at(-1) : undefined) ?? last;
  const [, cause = 'other', known] = CAUSES.find(([pattern]) => pattern.test(text)) ?? [];
  const quoted = known || config === undefined ? '' : scrubReasons(text, config).join('; ');
  const pull = cause === 'image-pull' ? `it cannot pull ${describePullFailure(text)}` : undefined;
  return {
    id,
    state,
    healthy: !health || health.unknown ? undefined : health.healthy,
    cause,
    reason: pull ?? known ?? (quoted || 'its last event is one that firstboot does not know'),
    lastWords: cause === 'restarting' && config !== undefined ? lastWordsInEvent(text, config) : undefined,
    changedAt,
  };
}

export function serviceCalls(grpc: Grpc): ServiceCalls {
  return {
    services: (target, config) =>
      grpc.ask(target, 'ServiceList', new Uint8Array(), (body) =>
        servicesIn(body)?.services.map((it) => statusOf(it, config)),
      ),
    shutdown: (target) => change(target, 'Shutdown', SHUTDOWN, []),
    restartKubelet: (target) =>
      change(target, 'ServiceRestart', RESTART_KUBELET, [
        [/^service "kubelet" not defined/, 'not-yet', 'it has not started its kubelet yet'],
      ]),
  };
}
