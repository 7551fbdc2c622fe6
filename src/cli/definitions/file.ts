import { type CommandDefinition, FILE_ARGUMENT } from './definition.js';

const SOURCE_ARGUMENT = ['[file]', 'a cluster.yaml (default: the one in this folder)'] as const;

export const FILE_COMMANDS: readonly CommandDefinition[] = [
  {
    name: 'diff',
    summary: 'Show what an edit does to each node, with no key',
    description:
      'It needs no store, server or machine, and says what it could not read. It exits with 2 on any change or problem.',
    arguments: [SOURCE_ARGUMENT],
    options: [
      ['--base <ref>', 'the git ref, or the cluster.yaml, from before the edit'],
      ['--markdown', 'print it as a comment for a pull request'],
    ],
    examples: ['firstboot diff --base origin/main', 'firstboot diff clusters/lab --base HEAD --markdown'],
    load: async () => (await import('../diff.js')).diff,
  },
  {
    name: 'config',
    summary: 'Print the config that a node is pinned to',
    description: 'It shows only the values that are known to be no secret.',
    arguments: [['<node>', "the node's name"], FILE_ARGUMENT],
    options: [['--secrets', "print it whole, with the cluster's keys"]],
    examples: ['firstboot config cp1', 'firstboot config w1 cluster.yaml --secrets'],
    load: async () => (await import('../config.js')).config,
  },
  {
    name: 'image',
    summary: "Print each node's schematic, and what to boot",
    description: 'It tells the Image Factory of the schematics that the file defines, and checks their extensions.',
    arguments: [['[node]', 'only this node'], SOURCE_ARGUMENT],
    options: [['--arch <arch>', 'amd64 or arm64 (default: amd64, or arm64 with an overlay)']],
    examples: ['firstboot image', 'firstboot image w1 cluster.yaml --arch arm64'],
    load: async () => (await import('../image.js')).image,
  },
];
