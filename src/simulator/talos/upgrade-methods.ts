import type { BootPath } from '../boot-slots.js';
import { text, type Fields } from '../data.js';
import { drain } from '../kubernetes/talos-drain.js';
import type { Machine } from '../machine.js';
import { notFound } from '../registry.js';
import { runInstaller } from './installer.js';
import { ADMIN, OPERATOR, refuseInContainer, type Context, type Method } from './method.js';
import { Status } from './status.js';

const POLL_MS = 20;
const changingWith =
  (path: string) =>
  (request: Fields): { changing: true; subject: string } => ({ changing: true, subject: text(request, path) });

/** False for an image that does not exist. Talos goes on trying a registry that does not answer, or denies it. */
async function download({ machine, sleep }: Context, reference: string): Promise<boolean> {
  await sleep(machine.times.imagePull);
  const { registryDown } = machine.faults;
  const why = registryDown === 'denies' ? 'unexpected status from HEAD request: 403 Forbidden' : 'i/o timeout';
  if (registryDown) machine.log.add(`[talos] retrying error: failed to pull image "${reference}": ${why}`);
  while (machine.faults.registryDown) await sleep(POLL_MS);
  return machine.world.registry.has(reference);
}

async function pull(context: Context, namespace: string): Promise<string> {
  const reference = text(context.request, 'image');
  const { pulled } = context.machine.slots;
  const name = context.machine.world.registry.nameOf(reference);
  if (!pulled.has(`${namespace} ${name}`) && !(await download(context, reference)))
    throw new Status('NotFound', `error pulling image: ${notFound(reference)}`);
  pulled.add(`${namespace} ${name}`);
  return name;
}

export const legacyImagePull: Method = {
  name: 'ImagePull',
  shape: 'enveloped',
  request: 'LegacyPullRequest',
  reply: 'Bare',
  roles: OPERATOR,
  describe: changingWith('image'),
  async handle(context) {
    await pull(context, text(context.request, 'namespace'));
    context.send({});
  },
};

export const imagePull: Method = {
  name: 'image.Pull',
  since: '1.13',
  shape: 'stream',
  request: 'PullRequest',
  reply: 'PullReply',
  roles: OPERATOR,
  describe: changingWith('image'),
  async handle(context) {
    context.send({ name: await pull(context, text(context.request, 'containerd.namespace')) });
  },
};

/** A single member passes, and the lock ends with the call, so nothing keeps two upgrades apart. */
function etcdRefusal({ etcd }: Machine): string | undefined {
  if (!etcd.data || !etcd.leader)
    return 'failed to acquire upgrade mutex: error establishing etcd concurrency session: context deadline exceeded';
  const { listed } = etcd.data.cluster;
  const prefix = 'error validating etcd for upgrade: etcd member';
  if (listed.length === 2) return `${prefix} count(2) is insufficient to maintain quorum if upgrade commences`;
  const sick = listed.find((member) => member.machine.etcd.data?.member !== member || !member.machine.etcd.healthy);
  return (
    sick &&
    `${prefix} ${sick.id} is not healthy; all members must be healthy to perform an upgrade: context deadline exceeded`
  );
}

/** The API stays up during the install, while etcd and the kubelet are stopped. */
function upgradeSequence(machine: Machine, reference: string, path: BootPath): void {
  const { sequencer } = machine;
  const install = (): void => {
    const error = runInstaller(machine, reference, 'legacy');
    if (error) machine.log.add(`Error: ${error}`);
    if (error) machine.log.add('[talos] task upgrade (1/1): failed: task "upgrade" failed: exit code 1');
    // Told that services stop, talosctl pauses for a second and then misses the events of a boot as quick as ours.
    if (error) sequencer.fail(error);
    else machine.reboot(true, path);
  };
  drain(machine, (error) => {
    if (error) return sequencer.fail(error);
    machine.stopServices();
    if (machine.faults.hangsUnmounting) return machine.record('hung', 'unmounting');
    sequencer.after(machine.times.install, install);
  });
}

export const legacyUpgrade: Method = {
  name: 'Upgrade',
  shape: 'enveloped',
  request: 'LegacyUpgradeRequest',
  reply: 'UpgradeReply',
  roles: ADMIN,
  describe: (request) => ({
    changing: true,
    subject: text(request, 'image'),
    ...(request['rebootMode'] === 1 && { powercycle: true }),
  }),
  async handle(context) {
    const { machine, request, send } = context;
    refuseInContainer(machine);
    const reference = text(request, 'image');
    const invalid = (why: string): Status =>
      new Status('Unknown', `error validating installer image "${reference}": ${why}`);
    if (!(await download(context, reference))) throw invalid(notFound(reference));
    if (!machine.world.registry.installer(reference))
      throw invalid('installer help returned non-zero exit. assuming invalid installer');
    const refusal = machine.config?.controlPlane && !request['force'] && etcdRefusal(machine);
    if (refusal) throw new Status('Unknown', refusal);
    if (request['stage']) machine.slots.staged = reference;
    const actorId = machine.sequencer.start('upgrading', () =>
      request['stage']
        ? machine.reboot()
        : upgradeSequence(machine, reference, request['rebootMode'] === 1 ? 'firmware' : 'kexec'),
    );
    send({ ack: 'Upgrade request received', actorId });
  },
};

export const lifecycleUpgrade: Method = {
  name: 'lifecycle.Upgrade',
  since: '1.13',
  shape: 'stream',
  request: 'InstallRequest',
  reply: 'InstallReply',
  roles: ADMIN,
  describe: changingWith('source.image'),
  async handle({ machine, request, send, sleep }) {
    const { slots } = machine;
    const reference = text(request, 'source.image');
    refuseInContainer(machine);
    if (slots.busy) throw new Status('FailedPrecondition', 'another installation/upgrade is already in progress');
    if (!machine.installed) throw new Status('FailedPrecondition', 'machine is not installed');
    if (!slots.pulled.has(`${text(request, 'containerd.namespace')} ${reference}`))
      throw new Status(
        'Internal',
        `upgrade failed: installer image "${reference}" not found in containerd store: not found`,
      );
    slots.busy = true;
    send({ progress: { message: `running Talos installer ${reference.split(':').at(-1)}` } });
    // The install goes on when its caller is gone.
    const ended: { error?: string | undefined }[] = [];
    machine.after(machine.times.install, () =>
      machine.unless('installHeld', () => {
        ended.push({ error: runInstaller(machine, reference, 'lifecycle') });
        slots.busy = false;
      }),
    );
    while (!ended[0]) await sleep(POLL_MS);
    const { error } = ended[0];
    send({ progress: { message: error ? `Error: ${error}` : 'installation complete' } });
    send({ progress: { exitCode: error ? 1 : 0 } });
  },
};

export const rollback: Method = {
  name: 'Rollback',
  shape: 'enveloped',
  request: 'Empty',
  reply: 'Bare',
  roles: ADMIN,
  describe: () => ({ changing: true }),
  handle({ machine, send }) {
    refuseInContainer(machine);
    if (!machine.slots.switchSlots()) throw new Status('Unknown', 'previous UKI not found');
    machine.sequencer.start('rebooting', () => machine.reboot(true, 'kexec'), true);
    send({});
  },
};
