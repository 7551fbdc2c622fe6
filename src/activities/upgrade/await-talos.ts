import { nodeProblem, ProblemError } from '../../domain/problems.js';
import type { TalosJob } from '../../domain/roll/job.js';
import { openPart } from '../../domain/roll/record.js';
import { describeTalos, runsInstaller } from '../../domain/upgrade/installer.js';
import { talosctlOn } from '../../domain/verify/report.js';
import { awaitReturn } from '../roll/await-node.js';
import { pollNode, waitFor, writeRecord } from '../roll/context.js';
import type { Look } from '../runtime/poll.js';
import type { Step } from '../runtime/step.js';
import { installerOf } from './install-talos.js';
import { readRunningImage } from './software.js';

/**
 * Waits until the node is back, and reads its version and schematic, which alone say whether the upgrade worked.
 * `not-installed`: it has the old ones after a call that may never have reached it.
 */
export function awaitTalos(step: Step, job: TalosJob): Promise<'upgraded' | 'not-installed'> {
  return pollNode(step, job, async (context): Promise<Look<'upgraded' | 'not-installed'>> => {
    const { node, target, state, stored } = context;
    const upgrade = openPart(stored.value)?.upgrade;
    if (upgrade?.state === 'done') return { done: 'upgraded' };
    if (upgrade && state.bootId === upgrade.bootId) return waitFor(job, 'converge', 'rebooting', 'it to reboot');
    const [wanted, running] = await Promise.all([installerOf(context), readRunningImage(step, target)]);
    if (typeof running === 'string') return waitFor(job, 'converge', 'booting', `its version: ${running}`);
    if (!runsInstaller(running, wanted)) {
      if (upgrade?.state === 'sent' && !job.call.lastTry) return { done: 'not-installed' };
      const evidence = `came back with ${describeTalos(running.version, running.schematic)} in place of ${describeTalos(wanted.version, wanted.build?.schematic)}: its install failed, or Talos fell back`;
      const next = `Look at its console, or at: ${talosctlOn('dmesg', node)}. To try again, run: firstboot up. To stay at ${running.version}, set talosVersion back first.`;
      throw new ProblemError(nodeProblem('UpgradeFailed', node, evidence, next));
    }
    const back = await awaitReturn(context);
    if (!('done' in back)) return back;
    const notes = { upgrade: upgrade && ({ ...upgrade, state: 'done' } as const) };
    return (await writeRecord({ ...context, notes }, undefined)) ?? { done: 'upgraded' };
  });
}
