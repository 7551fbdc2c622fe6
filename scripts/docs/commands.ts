import type { CommandDefinition } from '../../src/cli/definitions/definition.js';
import { GROUPS } from '../../src/cli/definitions/groups.js';
import { code, table } from './tables.js';

/** Help is plain text, in which `<name>` is no tag. */
const text = (help: string): string => help.replaceAll('<', '\\<');

function usage({ name, arguments: args = [] }: CommandDefinition): string {
  return [name, ...args.map(([syntax]) => syntax)].join(' ');
}

function section(command: CommandDefinition): string {
  const { name, summary, description, arguments: args = [], options = [], examples } = command;
  const rows = [...args, ...options].map(([syntax, help, fallback]) => [
    code(syntax),
    text(help) + (fallback === undefined ? '' : ` (default: ${fallback})`),
  ]);
  return [
    `### ${name}`,
    text(`${summary}. ${description ?? ''}`.trim()),
    ...(rows.length > 0 ? [table(['Takes', 'Meaning'], rows)] : []),
    ['```sh', ...examples, '```'].join('\n'),
  ].join('\n\n');
}

export function commandList(): string {
  const rows = GROUPS.flatMap(([, commands]) => commands).map((command) => [
    `[${code(usage(command))}](#${command.name.replace(' ', '-')})`,
    command.summary,
  ]);
  return table(['Command', 'Job'], rows);
}

export function commandSections(): string {
  return GROUPS.flatMap(([heading, commands]) => [`## ${heading.replace(/:$/, '')}`, ...commands.map(section)]).join(
    '\n\n',
  );
}
