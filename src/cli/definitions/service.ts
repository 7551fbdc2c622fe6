import type { CommandDefinition } from './definition.js';

export const SERVICE_COMMANDS: readonly CommandDefinition[] = [
  {
    name: 'demo',
    summary: 'Boot a cluster of five simulated machines',
    description:
      'It uses none of your settings or state, and leaves nothing behind. On a terminal it stays up until Ctrl-C.',
    examples: ['firstboot demo'],
    load: async () => (await import('../demo.js')).demo,
  },
  {
    name: 'simulate',
    summary: 'Serve the machines of a file, to rehearse with',
    description: 'Every address must be a loopback one. It runs until Ctrl-C, and the machines forget everything then.',
    arguments: [['[file]', 'a cluster.yaml (default: the one in this folder)']],
    options: [['--longhorn', 'give the cluster a Longhorn volume, whose replicas take 10 s to rebuild']],
    examples: ['firstboot simulate examples/rehearsal/cluster.yaml'],
    load: async () => (await import('../simulate.js')).simulate,
  },
  {
    name: 'serve',
    summary: 'Keep the embedded server and worker running',
    description:
      'Schedules fire only while they run. It resumes every interrupted run that erases nothing. deploy/firstboot.service is a systemd unit for it.',
    examples: ['firstboot serve'],
    load: async () => (await import('../serve.js')).serve,
  },
  {
    name: 'worker',
    summary: 'Run the service, for your own Temporal server',
    description:
      'It takes its settings from the environment, waits for a server that is not up yet, and drains on SIGTERM.',
    examples: ['TEMPORAL_ADDRESS=temporal:7233 BAO_ADDR=https://bao:8200 firstboot worker'],
    load: async () => (await import('../worker.js')).worker,
  },
];
