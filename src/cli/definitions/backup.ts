import { type CommandDefinition, CONFIRM_OPTION, FILE_ARGUMENT } from './definition.js';

const PASSPHRASE_OPTION = ['--passphrase-file <file>', 'a file whose first line is the passphrase'] as const;

export const BACKUP_COMMANDS: readonly CommandDefinition[] = [
  {
    name: 'backup',
    summary: 'Store an encrypted snapshot of etcd now',
    description: "The file's backup block says where. Old backups are removed only after a good new one.",
    arguments: [FILE_ARGUMENT],
    examples: ['firstboot backup'],
    load: async () => (await import('../backup.js')).backup,
  },
  {
    name: 'backups',
    summary: "List a cluster's backups, or check one",
    arguments: [FILE_ARGUMENT],
    options: [
      ['--check', 'download one, decrypt it and check its hash'],
      ['--spec', 'print the spec that was applied when it was taken'],
      ['--snapshot <id>', 'which one (default: latest)'],
    ],
    examples: ['firstboot backups', 'firstboot backups --check'],
    load: async () => (await import('../backup.js')).backups,
  },
  {
    name: 'restore',
    summary: 'Wipe etcd on every control plane, and bring it back from a backup',
    description:
      'It checks the backup and saves what survives before it wipes anything. Control planes in maintenance mode are installed.',
    arguments: [FILE_ARGUMENT],
    options: [
      ['--snapshot <id>', 'an id from firstboot backups, or latest'],
      ['--replace-running', 'also where etcd still has its quorum, or has data that cannot be saved first'],
      ['--gone <nodes...>', 'control planes that the file no longer declares, and whose disks are gone for good'],
      CONFIRM_OPTION,
    ],
    examples: [
      'firstboot restore --snapshot latest',
      'firstboot restore --snapshot latest --replace-running --confirm lab',
    ],
    load: async () => (await import('../restore.js')).restore,
  },
  {
    name: 'store export',
    summary: "Write a cluster's root keys and records to one encrypted file",
    description: 'A backup cannot be restored without them.',
    arguments: [['<file>', 'the file to write']],
    options: [
      ['--file <path>', 'the cluster.yaml or lock file (default: the one in this folder)'],
      ['--all', 'every cluster that firstboot clusters lists'],
      ['--under <folders>', 'with --all: more mounts or folders of the store to search, with commas between'],
      ['--recipient <keys...>', 'age public keys (default: backup.recipients)'],
      PASSPHRASE_OPTION,
    ],
    examples: ['firstboot store export lab.age', 'firstboot store export all.age --all --recipient age1...'],
    load: async () => (await import('../store.js')).exportStore,
  },
  {
    name: 'store import',
    summary: 'Put an export into the store, and overwrite nothing',
    groupSummary: 'Move the root keys and records as one encrypted file',
    description: 'It exits 2 where the store keeps a value that differs from the file.',
    arguments: [['<file>', 'what firstboot store export wrote']],
    options: [
      ['--identity <file>', 'an age key file, as age-keygen writes it'],
      PASSPHRASE_OPTION,
      ['--lock <path>', "also write the cluster's lock file, where that is lost too"],
    ],
    examples: ['firstboot store import lab.age --identity key.txt'],
    load: async () => (await import('../store.js')).importStore,
  },
];
