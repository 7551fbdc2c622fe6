// The variables of the converted file, and the secrets that must stay out of it.
import { isMap } from '../../domain/config/tree.js';

/** The fields of a machine config that hold a login, a key, or text that often has one. */
const SENSITIVE =
  /^(auth|content|contents|env|environment|extraManifestHeaders|headers|manifest|variables|key)$|(password|passphrase|secret|token|privatekey|presharedkey)/i;
const LOGIN_IN_TEXT = /:\/\/[^/\s]*@|(token|secret|password|key)=/i;
/** A shorter value is found inside others by chance. */
const SHORTEST_PART = 6;
const CEL_WORDS =
  /^(as|break|const|continue|else|false|for|function|if|import|in|let|loop|namespace|null|package|return|true|var|void|while)$/;

export const OUR_EXPRESSION = /\$\{\{\s*(vars|node|cluster|env)\b/g;

export const braced = (expression: string): string => `\${{ ${expression} }}`;

export function member(of: string, key: string): string {
  return /^[A-Za-z_]\w*$/.test(key) && !CEL_WORDS.test(key) ? `${of}.${key}` : `${of}[${JSON.stringify(key)}]`;
}

/** Puts expressions in place of these values, where one stands as a whole word or address. */
export function withExpressions(text: string, expressions: ReadonlyMap<string, string>): string {
  const whole = expressions.get(text);
  if (whole) return braced(whole);
  const parts = [...expressions.keys()].filter((it) => it.length >= SHORTEST_PART && text.includes(it));
  if (parts.length === 0) return text;
  const choice = parts.toSorted((a, b) => b.length - a.length).map((it) => it.replace(/[^\w\s]/g, '\\$&'));
  return text.replace(
    new RegExp(String.raw`\$\{\{.*?\}\}|(?<![A-Za-z\d])(${choice.join('|')})(?![A-Za-z\d])`, 'g'),
    (found, value?: string) => (value === undefined ? found : braced(expressions.get(value) ?? '')),
  );
}

export function mapText(
  value: unknown,
  change: (text: string, path: string[]) => unknown,
  path: string[] = [],
): unknown {
  if (typeof value === 'string') return change(value, path);
  if (Array.isArray(value)) return value.map((item) => mapText(item, change, path));
  if (!isMap(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, it]) => [key, mapText(it, change, [...path, key])]));
}

export class Values {
  /** For `vars` and `varsFiles`. */
  readonly vars: Record<string, unknown> = {};
  readonly files = new Set<string>();
  /** The variables that are encrypted in those files. */
  readonly encryptedNames = new Set<string>();
  /** For a file of secret values, which the conversion writes. */
  readonly sealed: Record<string, unknown> = {};
  /** A file that sops encrypted, whose keys will open that one too. */
  encryptedSample: string | undefined;
  /** Set once a patch that reads secrets is left untranslated, since any value may then be one. */
  distrustsAll = false;
  /** Secrets, with the expression that gives each. */
  readonly #expressions = new Map<string, string>();
  readonly #hidden = new Set<string>();
  readonly #clearTexts = new Set<string>();

  /** Says that the user keeps this value encrypted or in the environment. */
  hide(value: string, expression?: string): void {
    if (value.trim().length < 3) return;
    this.#hidden.add(value);
    if (expression && !this.#expressions.has(value)) this.#expressions.set(value, expression);
  }

  /** Says that the user keeps this text in clear, so that what is in it is no secret. */
  show(text: string): void {
    this.#clearTexts.add(text);
  }

  get hasSecrets(): boolean {
    return this.#hidden.size > 0;
  }

  isHidden(text: string): boolean {
    return [...this.#hidden].some((it) => (it.length < SHORTEST_PART ? text === it : text.includes(it)));
  }

  /** A word that the user writes in clear reveals nothing, though a secret may be a part of it by chance. */
  wouldReveal(word: string): boolean {
    return this.isHidden(word) && ![...this.#clearTexts].some((text) => text.split(/[\s"',]+/).includes(word));
  }

  readsSecret(text: string): boolean {
    return [...text.matchAll(/\b(vars|env)(?:\.|\[")(\w+)/g)].some(
      ([, root, name = '']) => root === 'env' || Object.hasOwn(this.sealed, name) || this.encryptedNames.has(name),
    );
  }

  /** Moves a value to the file of secret values, and returns the expression for it. */
  seal(value: unknown, stem: string): string {
    const plain = stem.replace(/\W+/g, '_').replace(/^(?![A-Za-z])/, 'secret');
    let name = plain;
    const isTaken = (): boolean =>
      Object.hasOwn(this.vars, name) || (Object.hasOwn(this.sealed, name) && this.sealed[name] !== value);
    for (let count = 2; isTaken(); count++) name = `${plain}${count}`;
    this.sealed[name] = value;
    return member('vars', name);
  }

  /** A literal value of a config, with an expression in place of each secret in it. */
  protect(value: unknown, path: string[] = []): unknown {
    if (Array.isArray(value)) return value.map((item) => this.protect(item, path));
    if (typeof value === 'string') return this.#protectText(value, path);
    if (!isMap(value)) return value;
    return Object.fromEntries(
      Object.entries(value).map(([key, inner]) => [
        this.isHidden(key) ? this.#protectText(key, ['name']) : key,
        ['apiVersion', 'kind', '$patch'].includes(key) ? inner : this.protect(inner, [...path, key]),
      ]),
    );
  }

  #protectText(text: string, path: string[]): string {
    const filled = withExpressions(text, this.#expressions);
    const rest = filled.split(/\$\{\{.*?\}\}/).filter(Boolean);
    const isSuspect = this.distrustsAll || LOGIN_IN_TEXT.test(text) || path.some((key) => SENSITIVE.test(key));
    const isSecret = rest.some((part) => this.isHidden(part) || (isSuspect && !this.#isShown(part)));
    if (!isSecret) return filled;
    const stem = path.findLast((key) => /^[a-z][A-Za-z]*$/.test(key)) ?? 'value';
    return braced(this.seal(text, `secret_${stem}`));
  }

  /** By line, since a file has its lines indented. */
  #isShown(text: string): boolean {
    const texts = [...this.#clearTexts];
    return text.split('\n').every((line) => texts.some((it) => it.includes(line.trim().replace(/\/\d{1,3}$/, ''))));
  }
}
