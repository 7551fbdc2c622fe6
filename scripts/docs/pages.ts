// The reference pages that are held to the code.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { TAKES_LOCK } from '../../src/domain/catalog.js';
import { PROBLEM_TYPES } from '../../src/domain/problems.js';
import { commandList } from './commands.js';
import { fieldTables } from './fields.js';
import { code, explained, type Part, rewrite } from './tables.js';

const read = (path: string): string => readFileSync(path, 'utf8');
const matches = (text: string, pattern: RegExp): string[] => [...text.matchAll(pattern)].map(([, it]) => it!);
const rowsOf = (names: readonly string[]): string[][] => [...new Set(names)].map((name) => [code(name)]);

function workflows(): Record<string, Part> {
  const catalog = read('src/domain/catalog.ts');
  const started = Object.entries(TAKES_LOCK).map(([type, takesLock]) => {
    const [result = ''] = matches(catalog, new RegExp(`^  ${type}: .*Promise<(\\w+)>`, 'gm'));
    return { takesLock, row: [code(type), code(result)] };
  });
  const those = (takesLock: boolean): Part =>
    explained(
      ['Type', 'Result', 'Input', 'As'],
      started.filter((it) => it.takesLock === takesLock).map(({ row }) => row),
    );
  const children = matches(read('src/workflows/index.ts'), /^export const (\w+)/gm).filter((it) => !(it in TAKES_LOCK));
  return {
    changing: those(true),
    children: explained(['Type', 'Id'], rowsOf(children)),
    others: those(false),
  };
}

function settings(): Record<string, Part> {
  const files = readdirSync('src', { recursive: true, encoding: 'utf8' }).filter((name) => name.endsWith('.ts'));
  const source = files.map((name) => read(join('src', name))).join('\n');
  const ofStore = read('src/adapters/store/kv/settings.ts');
  const suffixes = [
    ...matches(ofStore, /(?:storeSetting|pem)\(env, '(\w+)'/g),
    ...matches(ofStore, /\bBAO_([A-Z_]+)'/g),
  ];
  const logins = matches(ofStore, /credential\(env, '(\w+)'/g);
  const ofLogin = (suffix: string): string => (logins.includes(suffix) ? `${suffix}[_FILE]` : suffix);
  const variables = [...suffixes, ...logins].map((suffix) => `BAO_${ofLogin(suffix)}`);
  return {
    firstboot: explained(['Variable', 'Default', 'Meaning'], rowsOf(matches(source, /\b(FIRSTBOOT_[A-Z_]+)/g).sort())),
    store: explained(['Variable', 'Meaning'], rowsOf(variables.sort())),
  };
}

/** Each page's path, and its text as it should be. */
export function generatedPages(): Map<string, string> {
  const pages: Record<string, Record<string, Part>> = {
    commands: { list: commandList },
    'cluster-file': fieldTables(),
    workflows: workflows(),
    settings: settings(),
    failures: { failures: explained(['Type', 'Cause'], rowsOf(PROBLEM_TYPES)) },
  };
  return new Map(
    Object.entries(pages).map(([name, parts]) => {
      const path = `docs/reference/${name}.md`;
      return [path, rewrite(read(path), parts)];
    }),
  );
}
