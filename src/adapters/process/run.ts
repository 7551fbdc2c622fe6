import { closeSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { isatty } from 'node:tty';
import { execa, execaSync } from 'execa';
import { findOnPath } from './find.js';
import { namelessFile } from './nameless-file.js';

/** An argument that the program gets as `<prefix>/dev/fd/N`, a nameless file that holds the secret. */
export interface SecretArgument {
  secret: string;
  prefix?: string;
}

export interface RunOptions {
  timeoutMs: number;
  signal?: AbortSignal | undefined;
  /** The child's whole environment, besides PATH. Nothing is inherited, so no token or proxy setting reaches it. */
  env?: Record<string, string | undefined>;
  cwd?: string;
  /** Lets the program ask the user, on this process's terminal. Ctrl-C then reaches it too. */
  mayPrompt?: boolean;
  onStderrLine?: ((line: string) => void) | undefined;
}

/** Output can hold secrets: parse it, and pass on only what was recognised. */
export type RunResult =
  | { ended: 'exit'; code: number; stdout: string; stderr: string }
  /** A killed program has no result, whatever it printed. */
  | { ended: 'timeout' | 'killed' }
  | { ended: 'not-started' };

const MAX_OUTPUT_BYTES = 64 * 1024 * 1024;
const canTie = new Map<string, boolean>();

/** With setpriv the kernel kills the child when this process dies, even by SIGKILL. */
function tiedToThisProcess(path: string, args: readonly string[]): [string, string[]] {
  const setpriv = findOnPath('setpriv');
  const tie = ['--pdeathsig', 'KILL', '--'];
  // BusyBox's setpriv, and util-linux's before 2.33, lack the flag.
  if (setpriv && !canTie.has(setpriv)) {
    const options = { env: {}, extendEnv: false, reject: false, stdio: 'ignore' } as const;
    canTie.set(setpriv, !execaSync(setpriv, [...tie, '/bin/sh', '-c', ':'], options).failed);
  }
  return setpriv && canTie.get(setpriv) ? [setpriv, [...tie, path, ...args]] : [path, [...args]];
}

/** Runs a program to its end. It throws only the signal's reason: execa's own errors quote arguments and output. */
export async function run(
  program: string,
  args: readonly (string | SecretArgument)[],
  options: RunOptions,
): Promise<RunResult> {
  options.signal?.throwIfAborted();
  const path = findOnPath(program);
  if (!path) return { ended: 'not-started' };
  const descriptors: number[] = [];
  try {
    const words = args.map((arg) =>
      typeof arg === 'string' ? arg : `${arg.prefix ?? ''}/dev/fd/${2 + descriptors.push(namelessFile(arg.secret))}`,
    );
    const child = execa(...tiedToThisProcess(path, words), {
      // execa's types allow no descriptor past 9, but it takes any.
      stdio: [options.mayPrompt && isatty(0) ? 'inherit' : 'ignore', 'pipe', 'pipe', ...descriptors] as [
        'ignore',
        'pipe',
        'pipe',
      ],
      env: { PATH: process.env['PATH'], ...options.env },
      extendEnv: false,
      cwd: options.cwd,
      timeout: Math.max(1, Math.ceil(options.timeoutMs)),
      cancelSignal: options.signal,
      // talosctl exits 0 when SIGTERM ends a stream, which would look like success.
      killSignal: 'SIGKILL',
      // Its own process group keeps a terminal's Ctrl-C from reaching it, for the same reason.
      detached: !options.mayPrompt,
      // execa's exit hook raises SIGTERM again, which skips the worker's drain.
      cleanup: false,
      reject: false,
      stripFinalNewline: false,
      maxBuffer: MAX_OUTPUT_BYTES,
    });
    if (options.onStderrLine) createInterface({ input: child.stderr }).on('line', options.onStderrLine);
    const result = await child;
    options.signal?.throwIfAborted();
    if (result.timedOut) return { ended: 'timeout' };
    if (result.isTerminated || result.isMaxBuffer) return { ended: 'killed' };
    if (result.exitCode === undefined) return { ended: 'not-started' };
    return { ended: 'exit', code: result.exitCode, stdout: result.stdout, stderr: result.stderr };
  } finally {
    for (const descriptor of descriptors) closeSync(descriptor);
  }
}

export interface Service {
  readonly pid: number | undefined;
  /** Resolves with the end of the program's stderr once it has ended. */
  readonly ended: Promise<string>;
  /** It is killed if it has not ended within the limit. */
  stop(limitMs?: number): Promise<void>;
}

/** Starts a server that runs until it is stopped, or until this process dies. */
export function startService(
  path: string,
  args: readonly string[],
  env: RunOptions['env'] = {},
  cwd?: string,
): Service {
  const child = execa(...tiedToThisProcess(path, args), {
    stdio: ['ignore', 'ignore', 'pipe'],
    env: { PATH: process.env['PATH'], ...env },
    extendEnv: false,
    cwd,
    buffer: false,
    detached: true,
    cleanup: false,
    reject: false,
    forceKillAfterDelay: false,
  });
  let tail = '';
  child.stderr.on('data', (chunk: Buffer) => {
    tail = (tail + chunk.toString()).slice(-2000);
  });
  const ended = child.then(() => tail);
  return {
    pid: child.pid,
    ended,
    async stop(limitMs = 10_000) {
      child.kill();
      const killing = setTimeout(() => child.kill('SIGKILL'), limitMs);
      await ended;
      clearTimeout(killing);
    },
  };
}
