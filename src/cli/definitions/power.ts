import {
  type CommandDefinition,
  CONFIRM_OPTION,
  FILE_ARGUMENT,
  IGNORE_WINDOW_OPTION,
  YES_OPTION,
} from './definition.js';

const NODE_ARGUMENT = ['<node>', "the node's name"] as const;

export const POWER_COMMANDS: readonly CommandDefinition[] = [
  {
    name: 'reboot',
    summary: 'Reboot nodes in turn, behind the gates',
    description: 'Each node is drained, rebooted and compared with what it was. None is sent a config.',
    arguments: [FILE_ARGUMENT],
    options: [['--node <names...>', 'only these nodes'], YES_OPTION, IGNORE_WINDOW_OPTION],
    examples: ['firstboot reboot', 'firstboot reboot cluster.yaml --node w1 w2 --yes'],
    load: async () => (await import('../power.js')).reboot,
  },
  {
    name: 'hold',
    summary: 'Drain a node, and take it out of service until it is released',
    description:
      'Other commands then leave it alone, and count it as absent. A node that is down already can be held too.',
    arguments: [NODE_ARGUMENT, FILE_ARGUMENT],
    options: [['--shutdown', 'power it off too'], YES_OPTION, IGNORE_WINDOW_OPTION],
    examples: ['firstboot hold w1', 'firstboot hold cp2 cluster.yaml --shutdown --yes'],
    load: async () => (await import('../power.js')).hold,
  },
  {
    name: 'release',
    summary: 'Wait for a held node, and put it back in service',
    arguments: [NODE_ARGUMENT, FILE_ARGUMENT],
    options: [YES_OPTION],
    examples: ['firstboot release w1'],
    load: async () => (await import('../power.js')).release,
  },
  {
    name: 'shutdown',
    summary: 'Power the whole cluster off, in order',
    description:
      'It takes a backup, stops the pods that use volumes, and powers off the workers and then the control planes.',
    arguments: [FILE_ARGUMENT],
    options: [CONFIRM_OPTION],
    examples: ['firstboot shutdown', 'firstboot shutdown cluster.yaml --confirm lab'],
    load: async () => (await import('../power.js')).shutdown,
  },
  {
    name: 'start',
    summary: 'Wait for the machines after a shutdown, and undo what that did',
    description: 'Power the machines on, before or after, in any order.',
    arguments: [FILE_ARGUMENT],
    examples: ['firstboot start'],
    load: async () => (await import('../power.js')).start,
  },
];
