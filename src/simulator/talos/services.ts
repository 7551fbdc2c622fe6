import type { Machine } from '../machine.js';
import { notFound } from '../registry.js';

export interface Service {
  id: string;
  state: 'Waiting' | 'Preparing' | 'Running' | 'Failed' | 'Finished';
  /** Unknown until the first check. */
  healthy?: boolean;
  event: string;
  /** Of the event. Without it, the boot's. */
  time?: number;
}

const running = (id: string): Service => ({ id, state: 'Running', healthy: true, event: 'Health check successful' });
const waiting = (id: string, what: string): Service => ({ id, state: 'Waiting', event: `Waiting for ${what}` });

function unpullable(id: string): Service {
  const image = id === 'etcd' ? 'registry.k8s.io/etcd:v3.6.8' : 'ghcr.io/siderolabs/kubelet:v1.34.3';
  const cause = `failed to pull image "${image}": failed to resolve reference "${image}": ${image}: not found`;
  return { id, state: 'Failed', event: `Failed to run pre stage: 1 error(s) occurred:\n\t${cause}` };
}
const crashing = (id: string): Service => ({
  id,
  state: 'Waiting',
  event: `Error running Containerd(${id}), going to restart forever: task "${id}" failed: exit code 1`,
});

function kubeletService({ kubelet }: Machine): Service {
  const id = 'kubelet';
  const byState: Record<typeof kubelet.state, Service> = {
    running: running(id),
    restarting: { id, state: 'Preparing', event: 'Running pre state' },
    'no-time': waiting(id, 'time sync'),
    'no-image': { id, state: 'Failed', event: `Failed to run pre stage: ${notFound(kubelet.image)}` },
    crashing: crashing(id),
  };
  return { ...byState[kubelet.state], time: kubelet.changedAt };
}

function etcdService({ etcd, clock }: Machine): Service {
  const id = 'etcd';
  if (etcd.state === 'waiting') return waiting(id, 'service "cri" to be "up"');
  if (etcd.state === 'preparing' && !clock.synced) return waiting(id, 'time sync');
  if (etcd.state === 'failed') return { id, state: 'Failed', event: `Failed to run pre stage: ${etcd.error}` };
  if (etcd.state === 'left') return { id, state: 'Finished', event: 'Service finished successfully' };
  if (etcd.crashing) return crashing(id);
  if (etcd.state !== 'running') return { id, state: 'Preparing', event: 'Running pre state' };
  if (etcd.healthy) return running(id);
  if (!etcd.checked) return { id, state: 'Running', event: 'Started task etcd (PID 2301) for container etcd' };
  const reason = etcd.data?.member.learner ? 'etcdserver: rpc not supported for learner' : 'context deadline exceeded';
  return { id, state: 'Running', healthy: false, event: `Health check failed: ${reason}` };
}

export function servicesOf(machine: Machine): Service[] {
  const early = ['apid', 'containerd', 'machined', 'udevd'].map(running);
  if (machine.phase !== 'booted' || machine.faults.corruptVar) return early;
  const controlPlane = machine.config?.controlPlane;
  const late = ['cri', 'kubelet', ...(controlPlane ? ['trustd'] : [])];
  const started = (id: string): Service =>
    id === 'kubelet' && machine.installed ? kubeletService(machine) : running(id);
  return [
    ...early,
    ...late.map((id) => (machine.servicesUp ? started(id) : waiting(id, 'volume "/var/lib" to be mounted'))),
    ...(controlPlane ? [etcdService(machine)] : []),
  ]
    .map((service) =>
      machine.servicesUp && service.id === machine.faults.unpullable ? unpullable(service.id) : service,
    )
    .sort((a, b) => a.id.localeCompare(b.id));
}
