import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { afterAll } from '@jest/globals';
import { until } from './until.js';
import { CLI } from './worker.js';

type Env = Record<string, string | undefined>;

export interface CliResult {
  /** Null after a signal that it did not handle. */
  code: number | null;
  stdout: string;
  stderr: string;
  /** stdout as one JSON document. */
  json(): ReturnType<typeof JSON.parse>;
}

export interface CliProcess {
  pid: number;
  ended: Promise<CliResult>;
  /** Resolves with the match once stdout or stderr holds it, and fails if the process ends first. */
  shows(pattern: RegExp): Promise<RegExpExecArray>;
  type(text: string): void;
  signal(name: NodeJS.Signals): Promise<CliResult>;
}

export interface CliOptions {
  env?: Env;
  cwd?: string;
}

/** A user's machine: a working folder and a home with no settings. Without `env`, all is embedded. */
export class Cli {
  readonly root = mkdtempSync(join(tmpdir(), 'firstboot-cli-'));
  readonly folder = join(this.root, 'work');
  readonly env: Env;
  readonly #started: CliProcess[] = [];

  constructor(env: Env = {}) {
    const [HOME, TMPDIR] = [join(this.root, 'home'), join(this.root, 'tmp')];
    for (const folder of [this.folder, HOME, TMPDIR]) mkdirSync(folder);
    const { PATH, FIRSTBOOT_TALOS_RELEASES, FIRSTBOOT_IMAGE_FACTORY } = process.env;
    this.env = {
      PATH,
      FIRSTBOOT_TALOS_RELEASES,
      FIRSTBOOT_IMAGE_FACTORY,
      HOME,
      TMPDIR,
      FIRSTBOOT_HOME: join(this.root, 'state'),
      ...env,
    };
  }

  /** Writes a file in the working folder, and returns its full path. */
  write(name: string, content: string | Uint8Array): string {
    const path = join(this.folder, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, content);
    return path;
  }

  read(name: string): string {
    return readFileSync(join(this.folder, name), 'utf8');
  }

  run(args: readonly string[], options?: CliOptions): Promise<CliResult> {
    return this.start(args, options).ended;
  }

  start(args: readonly string[], options?: CliOptions): CliProcess {
    return this.spawn(process.execPath, [CLI, ...args], options);
  }

  /** On a real terminal, which puts stdout and stderr both in `stdout`. Type '\x03' for Ctrl-C. */
  startOnTerminal(args: readonly string[], options: CliOptions = {}): CliProcess {
    const words = [process.execPath, CLI, ...args].map((word) => `'${word.replaceAll("'", "'\\''")}'`);
    const command = `stty cols 120 rows 40; exec ${words.join(' ')}`;
    return this.spawn('script', ['-qefc', command, '/dev/null'], {
      ...options,
      env: { TERM: 'xterm', ...options.env },
    });
  }

  /** Any program, in this environment. */
  spawn(program: string, args: readonly string[], { env, cwd = this.folder }: CliOptions = {}): CliProcess {
    const child = spawn(program, args, { cwd, env: { ...this.env, ...env } });
    const seen = { stdout: '', stderr: '' };
    for (const name of ['stdout', 'stderr'] as const)
      child[name].setEncoding('utf8').on('data', (chunk) => (seen[name] += chunk));
    child.stdin.on('error', () => {});
    let over = false;
    const ended = once(child, 'close').then(([code]): CliResult => {
      over = true;
      return { code, ...seen, json: () => JSON.parse(seen.stdout) };
    });
    const started: CliProcess = {
      pid: child.pid!,
      ended,
      async shows(pattern) {
        const match = () => pattern.exec(seen.stdout) ?? pattern.exec(seen.stderr);
        await until(() => over || match(), 360_000).catch(() => {});
        return match() ?? Promise.reject(new Error(`It never showed ${pattern}:\n${seen.stderr}${seen.stdout}`));
      },
      type: (text) => void child.stdin.write(text),
      signal(name) {
        child.kill(name);
        return ended;
      },
    };
    this.#started.push(started);
    return started;
  }

  /** The processes whose arguments name this user's folders: an embedded server and its host. Linux only. */
  services(): { pid: number; command: string }[] {
    return readdirSync('/proc').flatMap((pid) => {
      try {
        const command = readFileSync(`/proc/${pid}/cmdline`, 'utf8').replaceAll('\0', ' ');
        return /^\d+$/.test(pid) && command.includes(this.root) ? [{ pid: Number(pid), command }] : [];
      } catch {
        return [];
      }
    });
  }

  async close(): Promise<void> {
    await Promise.all(this.#started.map((it) => it.signal('SIGKILL')));
    await until(() => this.services().length === 0);
    rmSync(this.root, { recursive: true, force: true });
  }
}

/** Call it at the top of a test file. What it returns makes a Cli, which is closed when the file ends. */
export function clis(): (env?: Env) => Cli {
  const made: Cli[] = [];
  afterAll(() => Promise.all(made.map((cli) => cli.close())));
  return (env) => {
    const cli = new Cli(env);
    made.push(cli);
    return cli;
  };
}
