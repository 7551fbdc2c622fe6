// `${{ }}` in a text: where each expression is, which names it reads, and its evaluation within limits.
import { createContext, Script } from 'node:vm';
import { type ASTNode, Environment, type ParseResult } from '@marcbachmann/cel-js';
import { LRUCache } from 'lru-cache';
import { errorCode } from '../adapters/error-code.js';
import { textAt } from '../domain/config/tree.js';

export const ROOTS = ['vars', 'node', 'cluster', 'env'];

const MOST_CHARACTERS = 2000;
const MOST_LOOPS = 6;
const MOST_MS = 2000;
const LOOPS = new Set(['all', 'exists', 'exists_one', 'map', 'filter', 'bind']);
const OURS = new RegExp(`^\\s*(${ROOTS.join('|')})(?![\\w-])`);

const MISSPELT = /^\s*(var|node|cluster|env)s?(?=[.[])/i;

/** A name with its keys, such as `vars.hosts[node.name].address`. */
export interface Reference {
  path: (string | Reference)[];
  /** Only `has()` asks for it. */
  presence?: boolean;
}

export interface Expression {
  source: string;
  references: Reference[];
  /** Where the whole expression is one reference. */
  whole: Reference | undefined;
  evaluate(names: Map<string, unknown>): unknown;
}

/** Its message completes "this expression ...", and quotes no value. */
export class ExpressionError extends Error {}

const environment = ROOTS.reduce(
  (it, name) => it.registerVariable(name, 'map'),
  new Environment({ homogeneousAggregateLiterals: false, enableOptionalTypes: true }),
).registerFunction('string.replace(string, string): string', (text: string, old: string, next: string) =>
  text.split(old).join(next),
);

function isNode(value: unknown): value is ASTNode {
  return typeof value === 'object' && value !== null && 'op' in value;
}

function referenceOf(node: ASTNode, bound: readonly string[]): Reference | undefined {
  if (node.op === 'id')
    return ROOTS.includes(node.args) && !bound.includes(node.args) ? { path: [node.args] } : undefined;
  if (node.op !== '.' && node.op !== '.?' && node.op !== '[]' && node.op !== '[?]') return undefined;
  const [owner, index] = node.args;
  const key = typeof index === 'string' ? index : index.op === 'value' ? index.args : referenceOf(index, bound);
  const base = referenceOf(owner, bound);
  const usable = typeof key === 'string' || (typeof key === 'object' && key !== null && 'path' in key);
  return base && usable ? { path: [...base.path, key] } : undefined;
}

function withIndexes(reference: Reference): Reference[] {
  return [reference, ...reference.path.flatMap((key) => (typeof key === 'string' ? [] : withIndexes(key)))];
}

/** `calls` gets the name of each method. */
function referencesIn(node: ASTNode, bound: readonly string[], calls: string[]): Reference[] {
  const reference = referenceOf(node, bound);
  if (reference) return withIndexes(reference);
  const asked = node.op === 'call' && node.args[0] === 'has' && node.args[1][0] && referenceOf(node.args[1][0], bound);
  if (asked) return [{ ...asked, presence: true }];
  if (node.op === 'rcall') {
    const [method, receiver, [variable, ...body]] = node.args;
    calls.push(method);
    if (LOOPS.has(method) && variable?.op === 'id') {
      const inner = body.flatMap((it) => referencesIn(it, [...bound, variable.args], calls));
      return [...referencesIn(receiver, bound, calls), ...inner];
    }
  }
  const parts: unknown[] = [node.args].flat(3);
  return parts.filter(isNode).flatMap((it) => referencesIn(it, bound, calls));
}

const timed = { script: new Script('run()'), context: createContext({}) };

/** Only a loop or a pattern can take long. The library counts no cost, so V8 stops those. */
function withinTime(run: () => unknown): unknown {
  try {
    return timed.script.runInContext(Object.assign(timed.context, { run }), { timeout: MOST_MS });
  } catch (error) {
    if (errorCode(error) !== 'ERR_SCRIPT_EXECUTION_TIMEOUT') throw error;
    throw new ExpressionError(`takes more than ${MOST_MS / 1000} seconds`);
  }
}

/** The library's sentence, without the source that it draws below it. */
export function summaryOf(error: unknown): string {
  return (textAt(error, 'message') ?? '').split('\n')[0]?.slice(0, 200) ?? '';
}

function compileNew(source: string): Expression | string {
  if (source.length > MOST_CHARACTERS) return `is longer than ${MOST_CHARACTERS} characters`;
  const [written, stem = ''] = MISSPELT.exec(source) ?? [];
  if (written && !ROOTS.includes(written))
    return `starts with ${written}, which is not known. Did you mean "${ROOTS.find((it) => it.startsWith(stem.toLowerCase()))}"?`;
  const { valid, error } = environment.check(source);
  if (!valid) return `is not valid CEL over ${ROOTS.join(', ')}: ${summaryOf(error)}`;
  const parsed: ParseResult = environment.parse(source);
  const calls: string[] = [];
  const references = referencesIn(parsed.ast, [], calls);
  const loops = calls.filter((method) => LOOPS.has(method)).length;
  if (loops > MOST_LOOPS) return `has more than ${MOST_LOOPS} loops`;
  let tooSlow: ExpressionError | undefined;
  return {
    source,
    references,
    whole: source.includes('?') ? undefined : referenceOf(parsed.ast, []),
    evaluate(names) {
      if (loops === 0 && !calls.includes('matches')) return parsed(names) as unknown;
      try {
        if (!tooSlow) return withinTime(() => parsed(names));
      } catch (cause) {
        if (!(cause instanceof ExpressionError)) throw cause;
        tooSlow = cause;
      }
      throw tooSlow;
    },
  };
}

const compiled = new LRUCache<string, Expression | string>({ max: 10_000, memoMethod: compileNew });

/** Text in place of the expression completes "this expression ...". */
export function compile(source: string): Expression | string {
  return compiled.memo(source.trim());
}

/** Where the `}}` is that ends an expression. Braces in its texts and maps do not. */
function endOf(text: string, start: number): number | undefined {
  const source = text.slice(start, start + 2 * MOST_CHARACTERS);
  let depth = 0;
  for (const { 0: token, index } of source.matchAll(/"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|[{}]/g)) {
    if (token === '{') depth++;
    else if (token === '}' && depth-- === 0) return source[index + 1] === '}' ? start + index : undefined;
  }
  return undefined;
}

export type Part = string | { expression: Expression | string };

/** Other programs write `${{ }}` too. One is ours if it starts with one of our names or nearly, or is CEL that reads one. */
export function partsOf(text: string): Part[] {
  const parts: Part[] = [];
  let done = 0;
  for (const { 0: opening, index } of text.matchAll(/\$?\$\{\{/g)) {
    if (index < done) continue;
    const start = index + opening.length;
    const end = endOf(text, start);
    const source = text.slice(start, end ?? start + 100);
    const isOurs = OURS.test(source) || MISSPELT.test(source);
    if (!isOurs && !ROOTS.some((name) => source.includes(name))) continue;
    const expression = end === undefined ? 'has no closing }}' : compile(source);
    if (!isOurs && (typeof expression === 'string' || expression.references.length === 0)) continue;
    const escaped = opening.startsWith('$$');
    parts.push(text.slice(done, index), escaped ? '${{' : { expression });
    done = escaped ? start : (end ?? text.length) + 2;
  }
  return [...parts, text.slice(done)].filter((part) => part !== '');
}

/** Whether filling it in could change it. */
export function isTemplate(text: string): boolean {
  return text.includes('${{') && partsOf(text)[0] !== text;
}
