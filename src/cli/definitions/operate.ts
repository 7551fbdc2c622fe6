import { type CommandDefinition, CONFIRM_OPTION, FILE_ARGUMENT, IGNORE_WINDOW_OPTION } from './definition.js';

export const OPERATE_COMMANDS: readonly CommandDefinition[] = [
  {
    name: 'clusters',
    summary: 'List every cluster in the store, with its state',
    description:
      'It reads records, and dials no machine and no Temporal server. A cluster that has not been verified lately is unknown.',
    options: [
      ['--stale-after <duration>', 'the age at which a verify no longer counts', '1h'],
      ['--under <folders>', 'mounts or folders of the store to search besides secret/talos, with commas between'],
    ],
    examples: ['firstboot clusters', 'firstboot clusters --under kv/teams --json'],
    load: async () => (await import('../clusters.js')).clusters,
  },
  {
    name: 'verify',
    summary: 'Check a running cluster against its pins, and change nothing',
    description:
      'It exits 0 when every check passes, 2 when one fails, and 3 when none fails but one could not be made.',
    arguments: [FILE_ARGUMENT],
    examples: ['firstboot verify', 'firstboot verify cluster.lock.json --json'],
    load: async () => (await import('../verify.js')).verify,
  },
  {
    name: 'schedule',
    summary: 'Keep verifying a cluster and renewing its credentials',
    description:
      'It creates or updates the Temporal schedules verify/<name>, renew/<name> and, where the file has them, ingress/<name> and backup/<name>. ' +
      'It fails while nothing would run them: firstboot serve, or firstboot worker on your own Temporal.',
    arguments: [FILE_ARGUMENT],
    options: [
      ['--every <duration>', 'how often to verify (default: as it is, or 15m for a new schedule)'],
      ['--pause', "pause the cluster's schedules"],
      ['--resume', 'resume them'],
      ['--delete', 'delete them'],
    ],
    examples: [
      'firstboot schedule cluster.yaml --every 5m',
      'firstboot schedule --pause',
      'firstboot schedule lab --delete',
    ],
    load: async () => (await import('../schedule.js')).schedule,
  },
  {
    name: 'renew',
    summary: 'Renew the stored talosconfig and kubeconfig if they are due',
    description:
      'A credential is due with a third of its life left, or less. The new one is tried before it is stored.',
    arguments: [FILE_ARGUMENT],
    examples: ['firstboot renew'],
    load: async () => (await import('../renew.js')).renew,
  },
  {
    name: 'rotate',
    summary: "Replace a running cluster's keys",
    description:
      'It replaces the CAs and join tokens in stages, and reboots each node behind the gates. After any stop, run it again.',
    arguments: [FILE_ARGUMENT],
    options: [
      ['--only <part>', 'talos or kubernetes'],
      ['--adopt <talosconfig>', 'take over the CAs that talosctl rotate-ca has made'],
      ['--output <file>', 'write the new secrets bundle there, for another tool that renders the configs'],
      CONFIRM_OPTION,
      IGNORE_WINDOW_OPTION,
    ],
    examples: [
      'firstboot rotate',
      'firstboot rotate --only talos --confirm lab',
      'firstboot rotate --adopt talosconfig',
    ],
    load: async () => (await import('../rotate.js')).rotate,
  },
];
