import { GROUPS } from '../../src/cli/definitions/groups.js';
import { code, table } from './tables.js';

export function commandList(): string {
  const rows = GROUPS.map(([heading, commands]) => [
    heading.replace(/:$/, ''),
    commands.map(({ name }) => code(name)).join(', '),
  ]);
  return table(['To', 'Commands'], rows);
}
