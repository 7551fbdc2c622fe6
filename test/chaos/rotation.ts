import { keepCalling, refusals, startRotation, storedLogins, storeNewKeys, tokenSecrets } from '../rotation/support.js';
import type { Story } from './backups.js';

export const beginRotation: Story = async (lab) => {
  const { spec, sim } = lab;
  // A call that may have been sent is waited for in multiples of timeouts.call.
  Object.assign(spec, { roll: { allowDowntime: true }, timeouts: { call: '5s' } });
  await lab.boot();
  const old = await storedLogins(lab);
  await storeNewKeys(lab);
  sim.journal.clear();
  const stop = keepCalling(lab);
  const addresses = spec.nodes.map(({ address }) => address);
  const controlPlanes = spec.nodes.flatMap(({ role, address }) => (role === 'controlplane' ? address : []));
  const faults = async (): Promise<(string | false)[]> => {
    const { refused } = await stop();
    const reboots = addresses.map((address) => sim.journal.eventsOf('came-back', address).length);
    return [
      refused.length > 0 && `the stored credentials were refused by ${[...new Set(refused)].join(', ')}`,
      (await refusals(addresses, old)).length !== addresses.length + controlPlanes.length &&
        'old credentials still work',
      reboots.some((count) => count !== 1) && `the nodes rebooted ${reboots.join(', ')} times`,
      sim.journal.mostDownAtOnce(controlPlanes) > 1 && 'two control planes were down at once',
      tokenSecrets(lab).length !== 1 && 'the old bootstrap token is left',
    ];
  };
  return { handle: await startRotation(lab), faults };
};
