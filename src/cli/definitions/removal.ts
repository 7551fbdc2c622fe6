import { type CommandDefinition, CONFIRM_OPTION, FILE_ARGUMENT, IGNORE_WINDOW_OPTION } from './definition.js';

const WIPE_DISK = [
  '--wipe-disk <disks...>',
  'data disks to erase too, by path, serial or WWID; locked volumes to lose, by name',
] as const;

export const REMOVAL_COMMANDS: readonly CommandDefinition[] = [
  {
    name: 'replace',
    summary: "Put a new machine in a node's place, whether the old one is dead or alive",
    description:
      "Give the node the new machine's address or identity in the file first. With neither changed, the same machine is erased and installed again.",
    arguments: [['<node>', "the node's name"], FILE_ARGUMENT],
    options: [WIPE_DISK, CONFIRM_OPTION],
    examples: ['firstboot replace cp3', 'firstboot replace cp3 cluster.yaml --confirm lab'],
    load: async () => (await import('../removal.js')).replace,
  },
  {
    name: 'remove',
    summary: 'Take out and erase a node that the file no longer declares',
    description: 'It drains the node, takes it out of etcd, resets it to maintenance mode and deletes its Node.',
    arguments: [['<node>', "the node's name or address"], FILE_ARGUMENT],
    options: [
      ['--gone', 'its machine will never answer, and is not erased'],
      WIPE_DISK,
      CONFIRM_OPTION,
      IGNORE_WINDOW_OPTION,
    ],
    examples: ['firstboot remove w3', 'firstboot remove cp4 cluster.yaml --gone --confirm lab'],
    load: async () => (await import('../removal.js')).remove,
  },
  {
    name: 'destroy',
    summary: 'Return every machine to maintenance mode',
    description: 'The keys, backups and history stay, and firstboot up builds the cluster again.',
    arguments: [FILE_ARGUMENT],
    options: [
      ['--gone <nodes...>', 'names or addresses of machines that will never answer'],
      [WIPE_DISK[0], 'data disks to erase too, or locked volumes to lose, each as <node>:<disk or volume>'],
      CONFIRM_OPTION,
    ],
    examples: ['firstboot destroy', 'firstboot destroy cluster.yaml --gone w2 --confirm lab'],
    load: async () => (await import('../removal.js')).destroy,
  },
];
