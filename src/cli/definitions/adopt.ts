import { type CommandDefinition, FILE_ARGUMENT } from './definition.js';

const NEW_FILE = ['-o, --output <file>', 'the file to write, which must not exist', 'cluster.yaml'] as const;
const OUTPUT = ['-o, --output <file>', 'write it to this file, which only you can read'] as const;

export const ADOPT_COMMANDS: readonly CommandDefinition[] = [
  {
    name: 'init',
    summary: 'Write a commented cluster.yaml',
    description:
      'Given addresses, it fills in the disks, identities and Talos version that those machines report. ' +
      'It changes no machine and overwrites no file.',
    arguments: [['[addresses...]', 'machines in maintenance mode, control planes first']],
    options: [
      ['--cluster <name>', "the cluster's name", 'lab'],
      [
        '--control-planes <count>',
        'how many of the first addresses are control planes (default: 3 of 3 or more, else 1)',
      ],
      NEW_FILE,
    ],
    examples: ['firstboot init', 'firstboot init --cluster prod 192.0.2.11 192.0.2.12 192.0.2.13 192.0.2.21'],
    load: async () => (await import('../init.js')).init,
  },
  {
    name: 'import',
    summary: 'Write a cluster.yaml from the files of talhelper, topf, talm or talosctl',
    description:
      "With --convert, firstboot renders the configs, and each is compared with that tool's. Without it, the file " +
      "points at that tool's configs. It exits with 2 if a config differs, or something is left to do.",
    arguments: [['[source]', 'a talconfig.yaml, a topf.yaml, or a folder (default: this folder)']],
    options: [
      NEW_FILE,
      ['--convert', 'translate the variables, schematics and patches, so that the tool can go'],
      ['--live', 'with --convert: compare with the configs that the nodes run'],
      ['--patches <folders...>', "with --convert: talosctl's patches (default: patches, in and beside its folder)"],
      ['--cluster <name>', "firstboot's name for the cluster (default: the one in the source)"],
      ['--rendered <folder>', 'where the rendered configs are (default: clusterconfig for talhelper, output for topf)'],
      ['--secrets <file>', 'the secrets bundle (default: where the tool looks)'],
      ['--env-file <files...>', "talhelper's variables (default: talenv.yaml and talenv.sops.yaml)"],
      ['--address <name=ip...>', 'the IP address of a node that is listed under a DNS name'],
      ['--controlplane <ip...>', 'for talosctl gen config: the control planes, each IP or NAME=IP'],
      ['--worker <ip...>', 'for talosctl gen config: the workers, each IP or NAME=IP'],
    ],
    examples: [
      'firstboot import talos/talconfig.yaml --convert',
      'firstboot import _out --controlplane 192.0.2.11 --worker 192.0.2.21 192.0.2.22',
    ],
    load: async () => (await import('../import.js')).importFiles,
  },
  {
    name: 'kubeconfig',
    summary: 'Print, write or merge the stored kubeconfig, or a short-lived one',
    arguments: [FILE_ARGUMENT],
    options: [
      OUTPUT,
      ['--merge', 'add it to the --output file, else to KUBECONFIG, else to ~/.kube/config'],
      ['--user <name>', 'issue a new one for this user, and store nothing'],
      ['--group <groups...>', "that user's groups"],
      ['--ttl <duration>', 'how long that one lasts (default: 1h)'],
    ],
    examples: [
      'firstboot kubeconfig cluster.yaml --output kubeconfig',
      'firstboot kubeconfig --merge',
      'firstboot kubeconfig --user oncall --group viewers --ttl 8h --output oncall',
    ],
    load: async () => (await import('../kubeconfig.js')).kubeconfig,
  },
  {
    name: 'talosconfig',
    summary: 'Print, write or merge the stored talosconfig, or a short-lived one',
    arguments: [FILE_ARGUMENT],
    options: [
      OUTPUT,
      ['--merge', 'add it to the --output file, else to TALOSCONFIG, else to ~/.talos/config'],
      ['--role <roles>', 'issue a new one with these roles, such as os:reader or os:operator, and store nothing'],
      ['--ttl <duration>', 'how long that one lasts (default: 1h)'],
    ],
    examples: ['firstboot talosconfig --merge', 'firstboot talosconfig --role os:reader --ttl 1h --output reader.yaml'],
    load: async () => (await import('../talosconfig.js')).talosconfig,
  },
  {
    name: 'put',
    summary: "Store a route's certificate, or the alert webhook's URL",
    description:
      'A value comes from a file (field=@file) or standard input (field=-), and is checked before it is stored.',
    arguments: [
      ['<key>', 'the store key: webhook, or that of a route with tls: custom'],
      ['<fields...>', 'certificate and key, or url'],
    ],
    options: [['-f, --file <file>', FILE_ARGUMENT[1]]],
    examples: [
      'firstboot put tls/app.example.com certificate=@fullchain.pem key=@key.pem',
      'firstboot put webhook url=-',
    ],
    load: async () => (await import('../put.js')).put,
  },
  {
    name: 'doctor',
    summary: 'Check Temporal, the service, the schedules, the secret store and talosctl',
    description: 'It says how to mend what it finds, and changes nothing.',
    arguments: [
      [
        '[file]',
        "a cluster.yaml or a lock file, to check that cluster's keys (default: the one in this folder, if any)",
      ],
    ],
    examples: ['firstboot doctor', 'firstboot doctor cluster.yaml --json'],
    load: async () => (await import('../doctor.js')).doctor,
  },
];
