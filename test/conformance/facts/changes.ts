import { expect } from '@jest/globals';
import { readBoot } from '../../../src/activities/observe.js';
import type { ApplyOptions, ApplyResult } from '../../../src/adapters/talos/port.js';
import type { Facts } from '../fact.js';
import { type Site, valueOf } from '../site.js';

export function changes(site: Site, { fact, step }: Facts): void {
  const { talos } = site;
  const node = site.file.controlPlanes[2];
  const apply = (config: string, options: ApplyOptions): Promise<ApplyResult> =>
    talos.apply(site.target(node), config, options);
  const labelled = (value: string): string => site.config(node, { 'machine.nodeLabels': { conformance: value } });
  const withEnvironment = (): string => site.config(node, { 'machine.env': { CONFORMANCE: 'yes' } });
  const active = (config: string): Promise<boolean> => site.has(node, 'activeConfig', config);
  const saved = (config: string): Promise<boolean> => site.has(node, 'persistentConfig', config);
  const bootId = async (): Promise<string> => valueOf(await talos.bootId(site.target(node)));

  const boot = async (): Promise<string> => valueOf(await readBoot(talos, site.target(node), site.file.platform));
  let firstBoot: string;

  fact('a dry run says what would happen, and changes nothing', async () => {
    firstBoot = await boot();
    expect(await apply(labelled('dry'), { mode: 'auto', dryRun: true })).toEqual({
      outcome: 'accepted',
      effect: 'live',
    });
    expect(await active(site.config(node))).toBe(true);
  });

  fact('an invalid config is refused, and changes nothing', async () => {
    const result = await apply(site.config(node, { 'machine.type': 'neither' }), { mode: 'auto' });
    expect(result).toMatchObject({ outcome: 'refused', why: 'invalid' });
    expect(await active(site.config(node))).toBe(true);
  });

  fact(
    'a change of machine.env needs a reboot, so the mode "no-reboot" refuses it',
    async () => {
      expect(await apply(withEnvironment(), { mode: 'no-reboot' })).toMatchObject({ why: 'needs-reboot' });
      expect(await apply(withEnvironment(), { mode: 'auto', dryRun: true })).toMatchObject({ effect: 'reboot' });
    },
    'Talos 1.13 or older',
  );

  fact(
    'Talos 1.14 takes a change of machine.env without a word of the reboot that it needs',
    async () =>
      expect(await apply(withEnvironment(), { mode: 'auto', dryRun: true })).toMatchObject({ effect: 'live' }),
    'Talos 1.14',
  );

  fact("a change of etcd's arguments is taken without a reboot", async () => {
    const config = site.config(node, { 'cluster.etcd.extraArgs': { 'election-timeout': '5000' } });
    expect(await apply(config, { mode: 'no-reboot', dryRun: true })).toMatchObject({ effect: 'live' });
  });

  step('a live change is active when the call returns, and is saved', async () => {
    expect(await apply(labelled('live'), { mode: 'auto' })).toEqual({ outcome: 'accepted', effect: 'live' });
    expect([await active(labelled('live')), await saved(labelled('live'))]).toEqual([true, true]);
  });

  step('a change in the mode "try" is active and not saved, and another apply keeps it', async () => {
    const config = labelled('kept');
    expect(await apply(config, { mode: 'try', tryTimeoutMs: 600_000 })).toMatchObject({ effect: 'try' });
    expect([await active(config), await saved(config)]).toEqual([true, false]);
    await apply(config, { mode: 'no-reboot' });
    expect([await active(config), await saved(config)]).toEqual([true, true]);
  });

  step('a change in the mode "try" is taken back after its time', async () => {
    expect(await apply(labelled('tried'), { mode: 'try', tryTimeoutMs: 300 })).toMatchObject({ effect: 'try' });
    await site.until(() => active(labelled('kept')));
  });

  step('a staged change is saved and not active', async () => {
    expect(await apply(withEnvironment(), { mode: 'staged' })).toEqual({ outcome: 'accepted', effect: 'staged' });
    expect([await active(labelled('kept')), await saved(withEnvironment())]).toEqual([true, true]);
  });

  fact('what tells one start of Talos from another stays the same through live changes', async () => {
    expect(await boot()).toBe(firstBoot);
  });

  step('the next boot runs the staged config, and only a machine has a new boot id then', async () => {
    const before = await bootId();
    await site.reboot(node);
    await site.converged(node, withEnvironment());
    expect((await bootId()) === before).toBe(site.isContainer);
  });

  fact('a start of Talos can be told from the last one, also in a container', async () => {
    expect(await boot()).not.toBe(firstBoot);
  });

  fact('after a boot there is no "persistent" config until the next apply', async () => {
    expect((await site.resources(site.target(node), 'persistentConfig')).length).toBe(0);
  });

  step(
    'in the mode "auto" a change that needs a reboot ends the boot, even in a container',
    async () => {
      expect(await apply(site.config(node), { mode: 'auto' })).toEqual({ outcome: 'accepted', effect: 'reboot' });
      if (site.isContainer) {
        await site.down(node);
        await site.reboot(node);
      }
      await site.converged(node);
    },
    'Talos 1.13 or older',
  );
}
