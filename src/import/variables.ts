// talhelper's variables: its env files, and the forms of ${NAME} that it substitutes.
import { decryptSops, isSopsEncrypted } from '../adapters/sops.js';
import { parseSecretYaml } from '../adapters/yaml.js';
import { type Problem, ProblemError } from '../domain/problems.js';
import { rawText } from './files.js';

interface VariableFile {
  path: string;
  stored: string;
  isEncrypted: boolean;
  /** What it holds when it is read as YAML. */
  yaml: unknown;
}

export interface Variable {
  value: string;
  encrypted: boolean;
  /** One of the environment has none. */
  file?: VariableFile;
}

type Known = Variable | { locked: Problem };

/** Gives the text for one reference to a variable. */
type Writer = (spelling: string, name: string, variable: Variable | UnsetVariable) => string;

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
  readonly files: VariableFile[] = [];
  readonly #known = new Map<string, Known>();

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
    const yaml = parseSecretYaml(text);
    const file = { path, stored, isEncrypted: isSopsEncrypted(stored), yaml: yaml.parsed ? yaml.documents[0] : {} };
    this.files.push(file);
    const own = new Map<string, Known>();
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
      own.set(name, blocked ? { locked: blocked } : { value, encrypted, file });
    }
    for (const [name, variable] of own) this.#known.set(name, variable);
  }

  /** Without a writer, it throws UnsetVariable. As in talhelper, an empty value is no value. */
  substitute(text: string, write: Writer = this.#writeValue): string {
    return text.replace(
      REFERENCE,
      (spelling, bare?: string, braced?: string, colon?: string, operator?: string, other = '') => {
        const name = bare ?? braced;
        if (name === undefined) return '$';
        const variable = this.#known.get(name);
        if (variable && 'locked' in variable) return write(spelling, name, new UnsetVariable(name, variable.locked));
        const set = colon ? Boolean(variable?.value) : variable !== undefined;
        if (operator === '+') return set ? this.substitute(String(other), write) : '';
        if (operator && !set) return this.substitute(String(other), write);
        return write(spelling, name, variable?.value ? variable : new UnsetVariable(name));
      },
    );
  }

  readonly #writeValue: Writer = (_spelling, _name, variable) => {
    if (variable instanceof UnsetVariable) throw variable;
    if (variable.encrypted) this.revealed.add(variable.value);
    return variable.value;
  };
}
