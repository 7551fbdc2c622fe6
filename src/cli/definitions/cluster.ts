import {
  type CommandDefinition,
  CONFIRM_OPTION,
  FILE_ARGUMENT,
  IGNORE_WINDOW_OPTION,
  YES_OPTION,
} from './definition.js';

const CLUSTER_ARGUMENT = [
  '[cluster]',
  "a cluster's name, cluster.yaml or lock file (default: the file in this folder)",
] as const;
const SOURCE_ARGUMENT = ['[file]', 'a cluster.yaml (default: the one in this folder)'] as const;
export const CLUSTER_COMMANDS: readonly CommandDefinition[] = [
  {
    name: 'up',
    summary: 'Prepare, plan, ask, and bring the cluster to its file',
    description:
      'It builds a new cluster, adds nodes and rolls changed configs. Ctrl-C detaches, and the same command attaches again.',
    arguments: [['[file]', 'a cluster.yaml, a lock file or a saved plan (default: the file in this folder)']],
    options: [YES_OPTION, IGNORE_WINDOW_OPTION],
    examples: ['firstboot up cluster.yaml', 'firstboot up cluster.lock.json --yes --json', 'firstboot up plan.json'],
    load: async () => (await import('../up.js')).up,
  },
  {
    name: 'validate',
    summary: 'Check a cluster.yaml, with no store, server or network',
    description: 'It renders each config with throwaway secrets, and runs talosctl validate and every config rule.',
    arguments: [SOURCE_ARGUMENT],
    examples: ['firstboot validate cluster.yaml'],
    load: async () => (await import('../validate.js')).validate,
  },
  {
    name: 'prepare',
    summary: 'Render and store the configs, and write the lock file',
    description:
      'It contacts no machine. The service then runs only this spec and the applied one. A hand-written spec or a lock file is only checked and recorded.',
    arguments: [['[file]', 'a cluster.yaml, a lock file or a hand-written spec (default: the file in this folder)']],
    options: [['--check', 'write nothing, and exit with 2 if the lock file is out of date']],
    examples: ['firstboot prepare cluster.yaml', 'firstboot prepare --check', 'firstboot prepare spec.json'],
    load: async () => (await import('../prepare.js')).prepare,
  },
  {
    name: 'plan',
    summary: 'Show what up would do, and every problem',
    description:
      'It changes no machine and no pin. The first plan of a new cluster makes its keys and lock file; later ones store only drafts.',
    arguments: [FILE_ARGUMENT],
    options: [
      ['--diff', 'show old and new values, with secrets masked'],
      ['--markdown', 'print it as a comment for a pull request'],
      ['--out <file>', 'save it, for firstboot up <file>'],
    ],
    examples: ['firstboot plan cluster.yaml --diff', 'firstboot plan --markdown --out plan.json > comment.md'],
    load: async () => (await import('../plan.js')).plan,
  },
  {
    name: 'approve',
    summary: "Show a waiting run's plan, and let it go ahead",
    description: "It asks first. A plan that erases takes the cluster's name, and a login that may write the store.",
    arguments: [CLUSTER_ARGUMENT],
    options: [
      YES_OPTION,
      ['--confirm <name>', "for a plan that erases: the cluster's name, in place of typing it"],
      ['--digest <digest>', 'approve only the plan that has this digest'],
      ['-f, --follow', 'follow the run to its end'],
    ],
    examples: ['firstboot approve lab'],
    load: async () => (await import('../approve.js')).approve,
  },
  {
    name: 'reject',
    summary: "Show a waiting run's plan, and end the run",
    arguments: [CLUSTER_ARGUMENT],
    examples: ['firstboot reject lab'],
    load: async () => (await import('../approve.js')).reject,
  },
  {
    name: 'pause',
    summary: 'Hold a roll or an upgrade between two nodes',
    description: 'The nodes that have begun are finished first. The run waits for as long as timeouts.approval.',
    arguments: [CLUSTER_ARGUMENT],
    examples: ['firstboot pause lab'],
    load: async () => (await import('../pause.js')).pause,
  },
  {
    name: 'continue',
    summary: 'Let a paused roll or upgrade go on',
    description: 'It plans again, and does no more than the approved plan showed.',
    arguments: [CLUSTER_ARGUMENT],
    options: [['-f, --follow', 'follow the run to its end']],
    examples: ['firstboot continue lab'],
    load: async () => (await import('../pause.js')).goOn,
  },
  {
    name: 'status',
    summary: "Show or follow a cluster's latest run",
    arguments: [CLUSTER_ARGUMENT],
    options: [['-f, --follow', 'follow it to its end, which resumes an interrupted embedded run']],
    examples: ['firstboot status lab', 'firstboot status cluster.yaml --follow'],
    load: async () => (await import('../status.js')).status,
  },
  {
    name: 'cancel',
    summary: "Cancel a cluster's run",
    description: 'It undoes nothing, and a machine that has its config goes on installing.',
    arguments: [CLUSTER_ARGUMENT],
    examples: ['firstboot cancel lab'],
    load: async () => (await import('../cancel.js')).cancel,
  },
  {
    name: 'history',
    summary: 'Print or export the record of each changing run',
    arguments: [CLUSTER_ARGUMENT],
    options: [
      ['--limit <count>', 'only the latest runs'],
      ['-o, --output <file>', 'write the records to a new file, as JSON'],
    ],
    examples: ['firstboot history lab', 'firstboot history cluster.yaml --output audit.json'],
    load: async () => (await import('../history.js')).history,
  },
  {
    name: 'retire',
    summary: 'Permit one rebuild of a lost cluster with its secrets',
    description:
      'It writes to the ledger and to no machine, and refuses while a control plane may still hold etcd data.',
    arguments: [FILE_ARGUMENT],
    options: [
      ['--reason <text>', 'why, for the record'],
      ['--gone <nodes...>', 'names or addresses of control planes whose disks no longer exist'],
      CONFIRM_OPTION,
    ],
    examples: ['firstboot retire cluster.yaml --reason "all disks replaced"'],
    load: async () => (await import('../retire.js')).retire,
  },
  {
    name: 'ingress',
    summary: 'Publish the routes to Caddy now',
    description: 'Each goes to the nodes that are Ready. It exits with 2 if a route is withheld.',
    arguments: [FILE_ARGUMENT],
    examples: ['firstboot ingress cluster.yaml'],
    load: async () => (await import('../ingress.js')).ingress,
  },
  {
    name: 'store policy',
    summary: 'Print an OpenBao or Vault policy for one cluster',
    description:
      'A worker is the service, and runs what was prepared. An operator prepares, and a reader sees records and no key.',
    arguments: [['<role>', 'worker, operator, reader or rotation'], FILE_ARGUMENT],
    examples: ['firstboot store policy operator cluster.yaml | bao policy write lab-operator -'],
    load: async () => (await import('../policy.js')).policy,
  },
  {
    name: 'mesh rotate',
    summary: "Replace one node's WireGuard key",
    description: 'It rolls the new key to the node and its peers, and resumes if it was interrupted.',
    arguments: [['<node>', "the node's name"], SOURCE_ARGUMENT],
    options: [YES_OPTION],
    examples: ['firstboot mesh rotate w1 cluster.yaml'],
    load: async () => (await import('../mesh-rotate.js')).meshRotate,
  },
];
