// The part of Go's templates that has a counterpart in cluster.yaml: fields, and conditions that one node decides.
import { isMap } from '../../domain/config/tree.js';
import type { Blanks } from './blanks.js';
import { Untranslatable } from './setup.js';

export interface Term {
  value: unknown;
  /** What gives the value in cluster.yaml. A constant has none. */
  expression?: (() => string) | undefined;
  /** How the template writes it, where that is not as it is. */
  write?: ((text: string) => string) | undefined;
}

export interface Context {
  /** Throws Untranslatable for a field that cluster.yaml does not have. */
  field(path: string[]): Term;
  env(name: string): Term;
}

type Scope = Map<string, Value>;
/** A term, and the path by which the fields below it are found. */
type Value = Term & { path?: string[] | undefined };

const ACTION = /(?:\s*\{\{-\s|\{\{)((?:"(?:[^"\\]|\\.)*"|`[^`]*`|\/\*[^]*?\*\/|[^"`])*?)(?:\s-\}\}\s*|\}\})/g;
const WORD = /"(?:[^"\\]|\\.)*"|`[^`]*`|[()|]|[^\s()|]+/g;

function isTrue({ value }: Value): boolean {
  return typeof value === 'object' && value !== null ? Object.keys(value).length > 0 : Boolean(value);
}

const written = (term: Value, write: (text: string) => string): Value => ({
  ...term,
  write: (text) => write(term.write?.(text) ?? text),
});

class Expansion {
  constructor(
    private readonly context: Context,
    private readonly blanks: Blanks,
  ) {}

  text(template: string): string {
    const root: Value = { value: {}, path: [] };
    const open = [
      {
        scope: new Map([
          ['.', root],
          ['$', root],
        ]),
        active: true,
        decided: true,
      },
    ];
    const parts = template.split(ACTION).map((part, index) => {
      const block = open.at(-1);
      if (!block) throw new Untranslatable('has an end too many');
      if (index % 2 === 0) return block.active ? part : '';
      const [, otherwise, keyword, rest = ''] =
        /^\s*(else\b)?\s*(?:(if|with|end|range|define|block|template)\b)?([^]*)$/.exec(part) ?? [];
      if (rest.startsWith('/*')) return '';
      if (keyword === 'range') throw new Untranslatable('has a loop');
      if (keyword && !['if', 'with', 'end'].includes(keyword)) throw new Untranslatable(`uses ${keyword}`);
      if (!keyword && !otherwise) return block.active ? this.#action(rest, block.scope) : '';
      if (otherwise ?? keyword === 'end') open.pop();
      const outer = open.at(-1);
      if (keyword === 'end' || !outer) return '';
      const isOpen = outer.active && !(otherwise && block.decided);
      const subject = isOpen && keyword ? this.#pipeline(rest.match(WORD) ?? [], outer.scope) : undefined;
      const active = isOpen && (!subject || isTrue(subject));
      const scope = new Map(outer.scope);
      if (keyword === 'with' && subject) scope.set('.', subject);
      open.push({ scope, active, decided: active || !isOpen });
      return '';
    });
    return parts.join('');
  }

  #action(action: string, scope: Scope): string {
    const [, variable, assigns, rest = ''] = /^(?:(\$\w+)\s*(?::=|(=)))?([^]*)$/.exec(action) ?? [];
    if (assigns) throw new Untranslatable('changes a variable');
    const term = this.#pipeline(rest.match(WORD) ?? [], scope);
    if (variable) scope.set(variable, term);
    if (variable) return '';
    const { value, expression, write = (text: string) => text } = term;
    if (value === undefined) throw new Untranslatable('uses a value that is not set');
    const text = typeof value === 'object' ? JSON.stringify(value) : String(value as string);
    if (!expression) return write(text);
    const isQuoted = write('').includes('"');
    const inside = isQuoted ? JSON.stringify(text).slice(1, -1) : text;
    return write(this.blanks.mark({ spelling: `{{ ${action.trim()} }}`, text: inside, value, expression }));
  }

  /** Takes its words from the list, up to a closing bracket. */
  #pipeline(words: string[], scope: Scope): Value {
    let piped: Value[] = [];
    for (let ended = false; !ended;) {
      const name = /^[a-z]\w*$/i.test(words[0] ?? '') && !/^(true|false)$/.test(words[0] ?? '') && words.shift();
      const args: Value[] = [];
      let word = words.shift();
      for (; word !== undefined && word !== '|' && word !== ')'; word = words.shift())
        args.push(word === '(' ? this.#pipeline(words, scope) : this.#operand(word, scope));
      if (!name && args.length !== 1) throw new Untranslatable('has an action that is not a field');
      piped = name ? [this.#call(name, [...args, ...piped])] : args;
      ended = word !== '|';
    }
    return piped[0] ?? { value: undefined };
  }

  #operand(word: string, scope: Scope): Value {
    if (word.startsWith('`')) return { value: word.slice(1, -1) };
    if (/^("(?:[^"\\\n]|\\["\\nt])*"|-?(0|[1-9]\d*)|true|false)$/.test(word)) return { value: JSON.parse(word) };
    const [start = '', ...keys] = word.split('.');
    const from = scope.get(start || '.');
    if (!from) throw new Untranslatable('has an action that is not a field');
    return this.#below(from, keys.filter(Boolean));
  }

  #below(from: Value, keys: string[]): Value {
    if (keys.length === 0) return from;
    if (!from.path) throw new Untranslatable('reads a field of a computed value');
    const path = [...from.path, ...keys];
    return { ...this.context.field(path), path };
  }

  #call(name: string, args: Value[]): Value {
    const [first = { value: undefined }, ...others] = args;
    const last = args.at(-1) ?? first;
    const indent = (): string => ' '.repeat(Math.min(Number(first.value), 200));
    switch (name) {
      case 'quote':
        return written(last, (text) => JSON.stringify(text));
      case 'squote':
        return written(last, (text) => `'${text}'`);
      case 'toJson':
        return typeof last.value === 'string' ? this.#call('quote', args) : last;
      case 'toString':
      case 'toYaml':
      case 'required':
        return last;
      case 'indent':
        return written(last, (text) => indent() + text);
      case 'nindent':
        return written(last, (text) => `\n${indent()}${text}`);
      case 'default':
        return isTrue(last) ? last : first;
      case 'index':
      case 'get':
        return this.#below(
          first,
          others.map(({ value }) => String(value)),
        );
      case 'env':
        return this.context.env(String(first.value));
      case 'hasKey':
        return { value: isMap(first.value) && Object.hasOwn(first.value, String(last.value)) };
      case 'eq':
        return { value: others.some(({ value }) => value === first.value) };
      case 'ne':
        return { value: first.value !== last.value };
      case 'not':
      case 'empty':
        return { value: !isTrue(first) };
      case 'and':
        return args.find((it) => !isTrue(it)) ?? last;
      case 'or':
        return args.find(isTrue) ?? last;
      default:
        throw new Untranslatable(`uses the function ${name}`);
    }
  }
}

/** One node's text of a template, with a mark for each field. Throws Untranslatable. */
export function expandTemplate(template: string, context: Context, blanks: Blanks): string {
  return template.includes('{{') ? new Expansion(context, blanks).text(template) : template;
}
