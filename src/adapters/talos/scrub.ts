// talosctl's reasons for refusing a config quote its values, and any value can be a secret. So a word of a reason is
// shown only if it is plain English or a field's path, and is no part of any value in the config.
import { isMap } from '../../domain/config/tree.js';
import { parseSecretYaml } from '../yaml.js';

const MOST_REASONS = 10;
const MOST_LINES = 200;
const MOST_CHARACTERS = 240;
const PLAIN_WORD = /^[(']?\.?[A-Za-z]+(?:[.'/-][A-Za-z]+|\[\d*\])*[)',.:;]{0,2}$/;
const FIELD_NAME = /^[A-Za-z][A-Za-z0-9]{0,39}$/;
const HARMLESS = new Set(
  'a an and are be can cannot config for in install invalid is key machine must name no not of on or set should the to valid version'.split(
    ' ',
  ),
);

function scalarsOf(value: unknown): string[] {
  if (Array.isArray(value)) return value.flatMap(scalarsOf);
  if (isMap(value)) return Object.values(value).flatMap(scalarsOf);
  return typeof value === 'string' ? [value] : [];
}

function pathsOf(value: unknown, path: string): string[] {
  if (Array.isArray(value) && value.some(isMap))
    return value.filter(isMap).flatMap((item) => pathsOf(item, `${path}[]`));
  if (!isMap(value) || Object.keys(value).length === 0) return [path];
  // YAML reads a value in braces as a key that has no value.
  return Object.entries(value).flatMap(([key, inner]) =>
    pathsOf(inner, `${path}.${FIELD_NAME.test(key) && inner !== null ? key : '…'}`),
  );
}

function unknownFields(snippet: string): string {
  const parsed = parseSecretYaml(snippet.split(/\n\s*\n(?=\S)|\nUsage:/)[0] ?? '');
  const paths = parsed.parsed ? parsed.documents.filter(isMap).flatMap((document) => pathsOf(document, '')) : [];
  return `unknown fields: ${
    paths
      .slice(0, MOST_REASONS)
      .map((path) => path.slice(1))
      .join(', ') || 'not shown'
  }`;
}

function scrubLine(line: string, values: string): string {
  const isSafe = (word: string): boolean => {
    const bare = word.toLowerCase().replace(/^[^a-z]+|[^a-z]+$/g, '');
    if (!PLAIN_WORD.test(word)) return false;
    if (HARMLESS.has(bare)) return true;
    const spaced = bare.replace(/[^a-z0-9]+/g, ' ');
    // A short word is part of some long key by chance, so it counts only where it stands alone in a value.
    return !values.includes(bare.length < 6 ? ` ${spaced} ` : spaced);
  };
  const position = /\bline (\d{1,7})\b/.exec(line)?.[1];
  const words = line
    .replace(/"(?:[^"\\]|\\.)*"?|`[^`]*`?|\(?line \d+\)?:?/g, ' … ')
    .trim()
    .split(/\s+/);
  const text = words
    .map((word) => (isSafe(word) ? word : '…'))
    .join(' ')
    .replace(/…( …)+/g, '…');
  return (position ? `line ${position}: ${text.replace(/^… /, '')}` : text).slice(0, MOST_CHARACTERS);
}

/** The reasons in talosctl's stderr, with nothing of `config`'s values left in them. */
export function scrubReasons(stderr: string, config: string): string[] {
  const [, snippet] = stderr.split('unknown keys found during decoding:\n');
  if (snippet !== undefined) return [unknownFields(snippet)];
  const parsed = parseSecretYaml(config);
  const source = parsed.parsed ? scalarsOf(parsed.documents).join(' ') : config;
  const values = ` ${source.toLowerCase().replace(/[^a-z0-9]+/g, ' ')} `;
  const lines = (stderr.split(/diff:|\nUsage:|^--- /im)[0] ?? '')
    .split('\n')
    // talosctl 1.14 has its own words for a value of the wrong type, after the line at which the document begins.
    .map((line) => line.replace(/^.*?construct errors: /, '').replace('cannot construct', 'cannot unmarshal'))
    .map((line) => line.replace(/^.*code = \w+ desc = |^\s*\* /, '').trim())
    .filter((line) => line !== '' && !/errors? occurred:$|^WARNING/.test(line));
  // Each line is searched for in all the values, so a patch with thousands of faults would take quadratic time.
  return [...new Set(lines.slice(0, MOST_LINES).map((line) => scrubLine(line, values)))].slice(0, MOST_REASONS);
}
