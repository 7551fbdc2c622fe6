import { GROUPS } from '../../src/cli/definitions/groups.js';
import { code, table } from './tables.js';

export function commandList(): string {
  const rows = GROUPS.flatMap(([, commands]) => commands).map(({ name, arguments: args = [], summary }) => [
    code([name, ...args.map(([syntax]) => syntax)].join(' ')),
    summary,
  ]);
  return table(['Command', 'Job'], rows);
}
