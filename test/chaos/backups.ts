import type { WorkflowHandle } from '@temporalio/client';
import { addConfigMap, backUp, backupsOf, configMaps, filesOf, startRestore } from '../backup/support.js';
import type { Lab } from '../support/lab.js';

/** Starts a job on a lab. `faults` says, once it has ended, which of its promises it broke. */
export type Story = (lab: Lab) => Promise<{ handle: WorkflowHandle; faults(): Promise<(string | false)[]> }>;

/** Large enough for a kill to land in the middle of a stream. */
const SNAPSHOT_BYTES = 32 * 2 ** 20;

async function backedUp(lab: Lab): Promise<string> {
  await lab.boot();
  lab.sim.etcd(lab.node('cp1').address).dbSize = SNAPSHOT_BYTES;
  addConfigMap(lab, 'before');
  const { backup } = await backUp(lab);
  lab.sim.journal.clear();
  return backup.id;
}

async function storedFaults(lab: Lab, earlier: string): Promise<(string | false)[]> {
  const { backups } = await backupsOf(lab);
  const faults = [
    !backups.some(({ id }) => id === earlier) && 'the earlier backup is gone',
    backups.length < 2 && 'no new backup is listed',
    filesOf(lab).some((name) => name.endsWith('.part')) && 'a half-written file is left',
  ];
  for (const { id } of backups)
    faults.push(
      await backupsOf(lab, { check: id }).then(
        () => false,
        () => `${id} is listed, and is not whole`,
      ),
    );
  return faults;
}

export const beginBackup: Story = async (lab) => {
  const earlier = await backedUp(lab);
  return {
    handle: await lab.service.start('backupCluster', lab.spec),
    faults: async () => [
      ...(await storedFaults(lab, earlier)),
      lab.sim.journal.changing.length > 0 && 'a machine was changed',
    ],
  };
};

export const beginRestore: Story = async (lab) => {
  const { sim } = lab;
  const earlier = await backedUp(lab);
  const { uid } = sim.kubernetes();
  addConfigMap(lab, 'after');
  return {
    handle: await startRestore(lab, { replaceRunning: true }),
    faults: async () => [
      ...(await storedFaults(lab, earlier)),
      sim.clustersFormed !== 2 && `${sim.clustersFormed - 1} clusters formed in the restore`,
      sim.journal.acceptedBootstraps.some(({ recover }) => !recover) && 'a plain bootstrap was accepted',
      (sim.kubernetes().uid !== uid || configMaps(lab).join() !== 'before') && "Kubernetes is not the snapshot's",
    ],
  };
};
