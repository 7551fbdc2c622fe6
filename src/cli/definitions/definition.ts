import type { Handler } from '../session/call.js';

/** What `--help` needs to know of a command. A file of definitions imports types only. */
export interface CommandDefinition {
  /** One word, or two for a subcommand. */
  name: string;
  /** One line with no full stop. */
  summary: string;
  /** For the list of commands, where several share their first word. */
  groupSummary?: string;
  description?: string;
  /** In commander's syntax: `<required>`, `[optional]`, `[many...]`. */
  arguments?: readonly (readonly [syntax: string, help: string])[];
  /** Every command has `--json` besides these. */
  options?: readonly (readonly [flags: string, help: string, fallback?: string])[];
  examples: readonly [string, ...string[]];
  load(): Promise<Handler<never>>;
}

export const FILE_ARGUMENT = ['[file]', 'a cluster.yaml or a lock file (default: the one in this folder)'] as const;
export const CONFIRM_OPTION = [
  '--confirm <name>',
  "the cluster's name, in place of typing it; needed where there is no terminal",
] as const;

export const YES_OPTION = [
  '-y, --yes',
  'approve the plan without being asked; needed where there is no terminal',
] as const;

export const IGNORE_WINDOW_OPTION = ['--ignore-window', 'change nodes now, outside roll.window'] as const;
