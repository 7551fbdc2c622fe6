import type { CommandDefinition } from './definition.js';

export const SERVICE_COMMANDS: readonly CommandDefinition[] = [
  {
    name: 'worker',
    summary: 'Run a worker for your own Temporal server',
    description: 'It takes its settings from the environment, waits for a server that is not up yet, and drains on SIGTERM.',
    examples: ['TEMPORAL_ADDRESS=temporal:7233 BAO_ADDR=https://bao:8200 firstboot worker'],
    load: async () => (await import('../worker.js')).worker,
  },
];
