import { startApply } from '../workflows/apply/support.js';
import { eventsIn, factoryInstaller, imageOf, naming, talosOf } from '../workflows/upgrade/support.js';
import type { Story } from './backups.js';

/** By the minor version that the machines run. */
const NEXT_TALOS: Record<string, string> = { 12: 'v1.13.9', 13: 'v1.14.0', 14: 'v1.14.1' };
const KUBERNETES = 'v1.36.1';
const STAGES = ['kube-apiserver', 'kube-controller-manager', 'kube-scheduler', KUBERNETES];

/** Of Talos and Kubernetes, in one edit. */
export const beginUpgrade: Story = async (lab) => {
  const { spec, sim } = lab;
  const [before] = talosOf(lab);
  const talos = NEXT_TALOS[before!.split('.')[1]!]!;
  const versions = { installer: factoryInstaller(talos), kubernetes: KUBERNETES };
  for (const { name } of spec.nodes) await lab.pin(name, lab.config(name, { patch: naming(name, versions) }));
  const controlPlanes = spec.nodes.filter(({ role }) => role === 'controlplane').map(({ address }) => address);
  // A call that may have been sent is waited for in multiples of timeouts.call.
  const settings = { roll: { allowDowntime: true, soak: '1s' }, timeouts: { call: '5s' } };

  const nodeFaults = ({ name, address }: (typeof spec.nodes)[number]): (string | false)[] => {
    const machine = lab.machine(name);
    const { running, fallback } = machine.talos;
    const installs = sim.journal.eventsOf('upgrade-installed', address).length;
    const node = sim.kubernetes().node(name);
    return [
      (running !== talos || fallback !== before) && `${name} runs ${running}, and falls back to ${fallback}`,
      installs !== 1 && `${name} was installed ${installs} times`,
      machine.config !== lab.texts.get(name) && `${name} does not run its pin`,
      (node.unschedulable || node.kubeletVersion !== KUBERNETES) && `${name} is cordoned, or has its old kubelet`,
    ];
  };
  const faults = async (): Promise<(string | false)[]> => {
    // An API server starts once more with its scheduler.
    const started = [...new Set(eventsIn(lab, ['static-pod-ready', 'kubelet-restarted'], true))];
    const stages = started.map((event) => [0, 1, 1, 2][STAGES.indexOf(event.split(' ')[1]!)]!);
    return [
      ...spec.nodes.flatMap(nodeFaults),
      sim.journal.mostDownAtOnce(controlPlanes) > 1 && 'two control planes were down at once',
      stages.join() !== stages.toSorted((a, b) => a - b).join() && `the stages were out of order: ${started.join()}`,
      !imageOf(lab, 'DaemonSet', 'kube-proxy').includes(KUBERNETES) && 'kube-proxy was not updated',
    ];
  };
  return { handle: await startApply(lab, { yes: true }, settings), faults };
};
