#!/usr/bin/env node
// Everything that this file imports is loaded for `--help`, so commands and their libraries are imported on use.
import { closeSync, readFileSync } from 'node:fs';
import { isatty } from 'node:tty';
import { Command, CommanderError } from 'commander';
import type { CommandDefinition } from './definitions/definition.js';
import { GROUPS } from './definitions/groups.js';

const EXIT_CODES = 'Exit codes: 0 done or nothing to do, 1 failed, 2 findings or changes pending, 3 could not check.';

function footer(examples: readonly string[]): string {
  return `\nExample${examples.length > 1 ? 's' : ''}:\n${examples.map((line) => `  ${line}\n`).join('')}\n${EXIT_CODES}`;
}

function add(program: Command, heading: string, definition: CommandDefinition): void {
  const [first = '', second] = definition.name.split(' ');
  const shared = program.commands.find((it) => it.name() === first);
  const top = (shared ?? program.command(first).helpGroup(heading)).summary(
    definition.groupSummary ?? definition.summary,
  );
  const command = second === undefined ? top : top.command(second).summary(definition.summary);
  command.description([`${definition.summary}.`, definition.description].filter(Boolean).join(' '));
  for (const [syntax, help] of definition.arguments ?? []) command.argument(syntax, help);
  for (const [flags, help, fallback] of definition.options ?? []) command.option(flags, help, fallback);
  command.option('--json', 'print one JSON document on stdout, also for an error');
  for (const shown of new Set(shared ? [command] : [top, command])) {
    shown.addHelpText('after', footer(definition.examples));
    shown.exitOverride((error) => {
      throw Object.assign(error, { command: definition.name });
    });
  }
  command.action(async () => {
    const { execute } = await import('./session/execute.js');
    const options = command.opts();
    await execute(definition, command.args, { ...options, json: options['json'] ?? program.opts()['json'] });
  });
}

const { version } = JSON.parse(readFileSync(new URL('../../package.json', import.meta.url), 'utf8')) as {
  version: string;
};
const words = process.argv.slice(2);
const program = new Command('firstboot')
  .description(
    'Takes Talos Linux machines from maintenance mode to a healthy Kubernetes cluster, and keeps checking it.',
  )
  .version(version)
  .option('--json', 'print one JSON document on stdout, also for an error')
  .enablePositionalOptions()
  .configureHelp({
    subcommandTerm: (command) => [command.name(), command.commands.map((it) => it.name()).join('|')].join(' ').trim(),
  })
  .configureOutput({ outputError: () => {} })
  .exitOverride()
  .addHelpText('after', footer(['firstboot demo', 'firstboot init', 'firstboot up cluster.yaml']));
for (const [heading, definitions] of GROUPS) for (const definition of definitions) add(program, heading, definition);

// A reader that has gone, as `head` does, is no reason to stop halfway through a change.
for (const stream of [process.stdout, process.stderr]) {
  stream.on('error', (error: NodeJS.ErrnoException) => {
    if (stream === process.stdout && error.code !== 'EPIPE' && error.code !== 'EIO') process.exitCode = 1;
  });
}

// At exit Node restores each terminal's modes, and crashes if that terminal has hung up. It skips a closed descriptor.
const terminals = [0, 1, 2].filter((fd) => isatty(fd));
process.on('exit', () => terminals.filter((fd) => !isatty(fd)).forEach((fd) => closeSync(fd)));

try {
  await program.parseAsync(words.length > 0 ? words : ['--help'], { from: 'user' });
} catch (error) {
  if (!(error instanceof CommanderError)) throw error;
  if (error.exitCode !== 0) await (await import('./session/execute.js')).refuseUsage(error, words.includes('--json'));
}
