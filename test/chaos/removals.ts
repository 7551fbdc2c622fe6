import type { Lab } from '../support/lab.js';
import { apply } from '../workflows/apply/support.js';
import type { Story } from './backups.js';

async function applied(lab: Lab): Promise<void> {
  await apply(lab);
  lab.sim.journal.clear();
}

function differs(what: string, found: readonly string[], expected: readonly string[]): string | false {
  const [have, want] = [found, expected].map((list) => list.toSorted().join());
  return have !== want && `${what}: expected [${want}], found [${have}]`;
}

const wiped = ({ sim }: Lab): string[] => sim.journal.eventsOf('wiped').map(({ machine }) => machine);

/** etcd and Kubernetes have exactly the declared nodes, and only `erased` were wiped, once each. */
function memberFaults(lab: Lab, erased: string[]): (string | false)[] {
  const { sim, spec } = lab;
  const controlPlanes = spec.nodes.filter(({ role }) => role === 'controlplane').map(({ name }) => name);
  return [
    differs("etcd's members", lab.machine('cp2').etcd.members, controlPlanes),
    differs(
      'the voters',
      controlPlanes.filter((name) => lab.machine(name).etcd.healthy),
      controlPlanes,
    ),
    differs(
      'the Nodes',
      [...sim.kubernetes().nodes.keys()],
      spec.nodes.map(({ name }) => name),
    ),
    differs('the wiped machines', wiped(lab), erased),
    sim.clustersFormed !== 1 && `${sim.clustersFormed} clusters formed`,
  ];
}

/** Of the leader. */
export const beginRemove: Story = async (lab) => {
  await applied(lab);
  const { address } = lab.machine('cp1');
  lab.spec.nodes.shift();
  return {
    handle: await lab.service.start('removeNode', { spec: lab.spec, node: 'cp1' }, lab.id),
    faults: async () => memberFaults(lab, [address]),
  };
};

/** Of the leader, by a machine at another address. In a cluster without workers, the old one is dead. */
export const beginReplace: Story = async (lab) => {
  await applied(lab);
  const [old, dead] = [lab.machine('cp1'), lab.spec.nodes.length === 3];
  if (dead) old.powerOff();
  lab.spec.nodes.shift();
  await lab.addNode('cp1', { spec: { address: lab.range.at(200) } });
  const applies = (): string[] => lab.sim.journal.acceptedApplies.map(({ machine }) => machine);
  return {
    handle: await lab.service.start('replaceNode', { spec: lab.spec, node: 'cp1' }, lab.id),
    faults: async () => [
      ...memberFaults(lab, dead ? [] : [old.address]),
      differs('the applies', applies(), [lab.node('cp1').address]),
    ],
  };
};

export const beginDestroy: Story = async (lab) => {
  await applied(lab);
  const all = lab.spec.nodes.map(({ address }) => address);
  return {
    handle: await lab.service.start('destroyCluster', { spec: lab.spec, confirm: lab.name }, lab.id),
    faults: async () => [
      differs('the wiped machines', wiped(lab), all),
      differs(
        'in maintenance mode',
        all.filter((address) => lab.sim.machine(address).stage === 'maintenance'),
        all,
      ),
    ],
  };
};
