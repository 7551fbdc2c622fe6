import { stagesFor } from '../../src/domain/rotation/stages.js';
import type { Journal } from '../../src/simulator/journal.js';
import type { TalosVersion } from '../../src/simulator/options.js';
import { seeded } from '../model/clock.js';

export const VICTIMS = ['worker', 'temporal', 'store'] as const;

const called = (journal: Journal, method: string): boolean => journal.calls.some((call) => call.method === method);

/** How each phase shows at the machines, which can be asked while Temporal and the worker are down. */
type Phases = Record<string, (journal: Journal) => boolean>;

const BOOT: Phases = {
  preflight: () => true,
  apply: (journal) => journal.applies.length > 0,
  converge: (journal) => journal.eventsOf('came-back').length > 0,
  observe: (journal) => called(journal, 'List'),
  bootstrap: (journal) => journal.bootstraps.length > 0,
  kubeconfig: (journal) => called(journal, 'Kubeconfig'),
  cni: (journal) => journal.calls.some(({ api }) => api === 'kubernetes'),
  health: (journal) => called(journal, 'HealthCheck'),
};

const BACKUP: Phases = {
  start: () => true,
  sources: (journal) => called(journal, 'EtcdStatus'),
  snapshot: (journal) => called(journal, 'EtcdSnapshot'),
  stored: (journal) => journal.calls.some(({ method, outcome }) => method === 'EtcdSnapshot' && outcome === 'OK'),
};

const RESTORE: Phases = {
  preflight: () => true,
  save: (journal) => called(journal, 'EtcdSnapshot'),
  wipe: (journal) => called(journal, 'Reset'),
  upload: (journal) => called(journal, 'EtcdRecover'),
  recover: (journal) => journal.bootstraps.length > 0,
  join: (journal) => journal.eventsOf('etcd-healthy').length > 0,
  health: (journal) => called(journal, 'HealthCheck'),
};

const REMOVE: Phases = {
  preflight: () => true,
  drain: (journal) => journal.changing.length > 0,
  leave: (journal) => called(journal, 'EtcdLeaveCluster') || called(journal, 'EtcdRemoveMemberByID'),
  reset: (journal) => called(journal, 'Reset') || called(journal, 'DELETE'),
  node: (journal) => called(journal, 'DELETE'),
};

const REPLACE: Phases = {
  ...REMOVE,
  apply: (journal) => journal.applies.length > 0,
  join: (journal) => journal.eventsOf('joined').length > 0,
  health: (journal) => called(journal, 'HealthCheck'),
};

const DESTROY: Phases = {
  preflight: () => true,
  reset: (journal) => called(journal, 'Reset'),
  wiped: (journal) => journal.eventsOf('wiped').length > 0,
  back: (journal) => journal.eventsOf('maintenance').length > 0,
};

const rebooted = (journal: Journal): number => journal.changing.filter(({ method }) => method === 'Reboot').length;

const ROLL: Phases = {
  plan: () => true,
  stage: (journal) => journal.applies.length > 0,
  reboot: (journal) => rebooted(journal) > 0,
  back: (journal) => journal.eventsOf('came-back').length > 0,
  next: (journal) => rebooted(journal) > 1,
  drain: (journal) => called(journal, 'PATCH'),
  install: (journal) => journal.applies.some(({ mode }) => mode !== 'staged'),
  health: (journal) => called(journal, 'HealthCheck'),
};

const stopped = (journal: Journal, component: string): boolean =>
  journal.eventsOf('static-pod-stopped').some(({ detail }) => detail === component);

const UPGRADE: Phases = {
  preflight: () => true,
  pull: (journal) => journal.changing.length > 0,
  drain: (journal) => called(journal, 'PATCH'),
  install: (journal) => called(journal, 'Upgrade') || called(journal, 'lifecycle.Upgrade'),
  reboot: (journal) => journal.eventsOf('went-down').length > 0,
  apiserver: (journal) => stopped(journal, 'kube-apiserver'),
  controllers: (journal) => stopped(journal, 'kube-scheduler'),
  kubelet: (journal) => journal.eventsOf('kubelet-restarted').length > 0,
  manifests: (journal) => journal.changing.some(({ subject }) => subject?.includes('/daemonsets/')),
};

/** Each stage sends the first control plane one config. */
const ROTATE: Phases = Object.fromEntries([
  ['preflight', () => true],
  ...stagesFor(['talosCa', 'talosToken', 'kubernetesCa']).map((stage, index) => [
    stage.replace('kubernetes', 'k8s'),
    ({ acceptedApplies }: Journal) =>
      acceptedApplies.filter(({ machine }) => machine === acceptedApplies[0]?.machine).length > index,
  ]),
]);

export const PHASES = {
  boot: BOOT,
  up: BOOT,
  roll: ROLL,
  backup: BACKUP,
  restore: RESTORE,
  remove: REMOVE,
  replace: REPLACE,
  destroy: DESTROY,
  upgrade: UPGRADE,
  rotate: ROTATE,
};
export type Job = keyof typeof PHASES;

type Victim = (typeof VICTIMS)[number] | 'cli';

/** A job that the CLI starts and follows can lose that too. */
export function victimsOf(job: Job): readonly Victim[] {
  return job === 'up' || job === 'roll' ? ['worker', 'cli', 'temporal', 'store'] : VICTIMS;
}

export interface Kill {
  victim: Victim;
  /** It comes `afterMs` after this phase has begun, and after the victim before it is back. */
  phase: string;
  afterMs: number;
  downMs: number;
}

export interface ChaosPlan {
  seed: number;
  job: Job;
  version: TalosVersion;
  controlPlanes: number;
  workers: number;
  kills: Kill[];
}

/** Seeds in a row take the Talos profiles in turn, and likewise the first victim. */
export function planOf(seed: number, job: Job = 'boot'): ChaosPlan {
  const names = Object.keys(PHASES[job]);
  const victims = victimsOf(job);
  const random = seeded(seed);
  const below = (limit: number): number => Math.floor(random() * limit);
  // The first two upgrades, one for each of Talos's flows, and the first rotation have the worker killed in every phase.
  const everywhere = job === 'upgrade' ? seed < 2 : job === 'rotate' && seed === 0;
  const phases = everywhere
    ? names.map((_, index) => index)
    : Array.from({ length: 1 + below(3) }, () => below(names.length)).toSorted((a, b) => a - b);
  return {
    seed,
    job,
    version: (['1.12', '1.13', '1.14'] as const)[seed % 3]!,
    controlPlanes: below(4) === 0 && job !== 'remove' && job !== 'replace' ? 1 : 3,
    workers: Math.max(below(3), Number(job === 'roll')),
    kills: phases.map((phase, index) => ({
      victim: everywhere
        ? 'worker'
        : victims[index === 0 ? (seed + Math.floor(seed / victims.length)) % victims.length : below(victims.length)]!,
      phase: names[phase]!,
      // No delay lands in the middle of the call that begins the phase.
      afterMs: below(3) === 0 ? 0 : below(600),
      downMs: below(3000),
    })),
  };
}
