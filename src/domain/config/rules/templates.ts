// Patches that were written for another tool that fills in templates.
import { isMap, textAt } from '../tree.js';
import type { Fault, Rule } from './rule.js';

/** Text for another program, which may well have variables and braces of its own. */
export const FREE_TEXT = new Set(
  `annotations args command configFiles content contents manifest nodeAnnotations pod pods rules`.split(' '),
);

const FILL_IN = 'Write ${{ vars.name }} or ${{ env.NAME }}, or the value itself';

const SPELLINGS: [RegExp, string, string][] = [
  [/^\$\$patch$/, "$$patch, which is talhelper's spelling", 'Write $patch, with one dollar sign'],
  [
    /\$\{[A-Za-z_]\w{0,80}(:?[-=?][^}]{0,200})?\}|^\$[A-Z][A-Z_]{2,80}$/,
    'a variable for talhelper or envsubst',
    FILL_IN,
  ],
  // Without quotes, YAML reads the inner braces of a template as a map that is a key.
  [/\{\{[^{}]{1,200}\}\}|^\{ .{1,200} \}$/, "a template for another tool, such as talhelper's or topf's", FILL_IN],
  [/^ref\+[a-z0-9]{2,30}:\/\//, 'a reference for vals', FILL_IN],
];

function faultIn(value: unknown, path: string[]): Fault | undefined {
  if (typeof value === 'string') {
    const [, what, remedy = ''] = SPELLINGS.find(([pattern]) => pattern.test(value)) ?? [];
    return what === undefined ? undefined : { what: `has ${what}`, remedy, field: path.join('.') || undefined };
  }
  const inner: [string | undefined, unknown][] = Array.isArray(value)
    ? value.map((item) => [undefined, item])
    : Object.entries(isMap(value) ? value : {});
  for (const [key, item] of inner) {
    if (key !== undefined && FREE_TEXT.has(key) && !(isMap(item) && '$$patch' in item)) continue;
    // A key that the user chose may be a secret.
    const below = key === undefined ? path : [...path, /^[a-z][A-Za-z]{0,30}$/.test(key) ? key : '*'];
    const fault = faultIn(key, path) ?? faultIn(item, below);
    if (fault) return fault;
  }
  return undefined;
}

/** The first sign of another tool's templating in a patch. */
export function templateFault(documents: readonly unknown[]): Fault | undefined {
  return documents
    .map((document) => faultIn(document, /^[A-Za-z0-9]{1,40}$/.exec(textAt(document, 'kind') ?? '')?.slice(0, 1) ?? []))
    .find((fault) => fault !== undefined);
}

const patchTemplate: Rule = {
  name: 'patch-template',
  level: 'confirm',
  check() {
    const faults = new Map<readonly unknown[], Fault | undefined>();
    return ({ declared }) =>
      (declared?.rendered?.patches ?? []).flatMap((patch) => {
        if (!faults.has(patch.documents)) faults.set(patch.documents, templateFault(patch.written ?? patch.documents));
        const fault = faults.get(patch.documents);
        return fault ? [{ ...fault, patch }] : [];
      });
  },
};

export const TEMPLATE_RULES = [patchTemplate];
