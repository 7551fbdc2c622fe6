// talhelper's variables: its env files, and the forms of ${NAME} that it substitutes.
import { decryptSops, isSopsEncrypted } from '../adapters/sops.js';
import { type Problem, ProblemError } from '../domain/problems.js';
import { rawText } from './files.js';

type Variable = { value: string; encrypted: boolean } | { locked: Problem };

export class UnsetVariable extends Error {
  constructor(
    readonly variable: string,
    /** Set where the value is in a file that sops cannot decrypt. */
    readonly locked?: Problem,
  ) {
    super(`${variable} has no value`);
  }
}

const REFERENCE = /\$(?:\$|([A-Za-z_]\w*)|\{([A-Za-z_]\w*)(?:(:?)([-=+])((?:[^{}]|\{\w+\})*))?\})/g;

/** talhelper reads these files as dotenv, where `NAME: value` is allowed, and not as YAML. */
const ASSIGNMENT = /^[ \t]*(?:export +)?([A-Za-z_][\w.]*)[ \t]*[:=][ \t]*(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|(.*))/gm;

export class Variables {
  /** The values from encrypted files that have been substituted. */
  readonly revealed = new Set<string>();
  readonly #known = new Map<string, Variable>();

  constructor(env: Readonly<Record<string, string | undefined>>) {
    for (const [name, value] of Object.entries(env))
      if (value !== undefined) this.#known.set(name, { value, encrypted: false });
  }

  /** A later file wins, also over the environment. One that cannot be decrypted fails only the fields that use it. */
  async load(path: string): Promise<void> {
    const stored = await rawText(path);
    const sealed = new Set([...stored.matchAll(/^([\w.]+)[:=] ?"?ENC\[/gm)].map(([, name]) => name));
    let text = stored;
    let locked: Problem | undefined;
    try {
      if (isSopsEncrypted(stored)) text = await decryptSops(stored, path);
    } catch (error) {
      if (!(error instanceof ProblemError)) throw error;
      [locked] = error.problems;
    }
    const own = new Map<string, Variable>();
    for (const [, name = '', double, single, bare] of text.matchAll(ASSIGNMENT)) {
      let encrypted = sealed.has(name);
      let blocked = encrypted ? locked : undefined;
      const written = double?.replace(/\\(["\\])/g, '$1') ?? bare?.replace(/(^|\s)#.*$/, '').trim() ?? '';
      const value =
        single ??
        written.replace(/\$\{?([A-Z0-9_]+)\}?/g, (_, other: string) => {
          const found = own.get(other) ?? { value: '', encrypted: false };
          if ('locked' in found) blocked = found.locked;
          else encrypted ||= found.encrypted;
          return 'value' in found ? found.value : '';
        });
      own.set(name, blocked ? { locked: blocked } : { value, encrypted });
    }
    for (const [name, variable] of own) this.#known.set(name, variable);
  }

  /** Throws UnsetVariable. As in talhelper, an empty value is no value. */
  substitute(text: string): string {
    return text.replace(
      REFERENCE,
      (_, bare?: string, braced?: string, colon?: string, operator?: string, other = '') => {
        const name = bare ?? braced;
        if (name === undefined) return '$';
        const variable = this.#known.get(name);
        if (variable && 'locked' in variable) throw new UnsetVariable(name, variable.locked);
        const set = colon ? Boolean(variable?.value) : variable !== undefined;
        if (operator === '+') return set ? this.substitute(String(other)) : '';
        if (operator && !set) return this.substitute(String(other));
        if (!variable?.value) throw new UnsetVariable(name);
        if (variable.encrypted) this.revealed.add(variable.value);
        return variable.value;
      },
    );
  }
}
