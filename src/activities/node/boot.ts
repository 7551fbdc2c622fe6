import { fault } from '../../adapters/talos/faults.js';
import type { Answer, AuthenticatedTarget, Talos } from '../../adapters/talos/port.js';

/**
 * A value that changes each time that Talos starts on the node. A container has its host's boot id, which outlasts a
 * restart and even a new container, so the time at which its machined came up is added.
 */
export async function readBoot(
  talos: Talos,
  target: AuthenticatedTarget,
  platform: string | undefined,
): Promise<Answer<string>> {
  const bootId = await talos.bootId(target);
  if (!bootId.ok || platform !== 'container') return bootId;
  const services = await talos.services(target);
  if (!services.ok) return services;
  const machined = services.value.find(({ id, healthy }) => id === 'machined' && healthy);
  return machined ? { ok: true, value: `${bootId.value}@${machined.changedAt}` } : fault('unreadable');
}
