import { availableParallelism } from 'node:os';
import { ProblemError } from '../../domain/problems.js';
import { renderTalosconfig } from '../credentials/talosconfig.js';
import { Limiter } from '../limiter.js';
import { run, type SecretArgument } from '../process/run.js';
import { fault, faultOfStderr } from './faults.js';
import type { Answer, Target } from './port.js';
import type { Exit } from './verdicts.js';

export type Arguments = (string | SecretArgument)[];

export interface Invocation extends Pick<Target, 'lane' | 'signal' | 'timeoutMs'> {
  skipQueue?: boolean;
  onStderrLine?: (line: string) => void;
}

export const INSTALL_TALOSCTL =
  'Install a talosctl that is at least as new as your Talos, from https://github.com/siderolabs/talos/releases, on the ' +
  "service's PATH, then start again.";

const ENVIRONMENT = {
  // talosctl creates a config under HOME where it has been given none.
  HOME: '/dev/null',
  TALOSCONFIG: '/dev/null',
  // Most of its life is start-up, where Go's collector and extra threads are a sixth of the cost.
  GOGC: 'off',
  GOMEMLIMIT: '128MiB',
  GOMAXPROCS: '1',
};

export function targetArguments({ address, credentials }: Target): Arguments {
  if (!credentials) return ['--insecure', '--nodes', address];
  return [
    '--talosconfig',
    { secret: renderTalosconfig('firstboot', credentials) },
    '--endpoints',
    address,
    '--nodes',
    address,
  ];
}

/** Runs talosctl, a bounded number at a time. A time limit starts with the process, not in the queue. */
export class Talosctl {
  readonly #program: string;
  readonly #limiter = new Limiter({ busy: availableParallelism() + 1, busyMs: 1000, total: 64, perLane: 12 });

  constructor(program: string) {
    this.#program = program;
  }

  async run(args: Arguments, call: Invocation): Promise<Answer<Exit>> {
    const start = (): ReturnType<typeof run> =>
      run(this.#program, args, {
        timeoutMs: call.timeoutMs,
        signal: call.signal,
        onStderrLine: call.onStderrLine,
        env: ENVIRONMENT,
      });
    const result = await (call.skipQueue ? start() : this.#limiter.run(call.lane, call.signal, start));
    if (result.ended === 'not-started') {
      throw new ProblemError({
        type: 'ToolMissing',
        message: 'talosctl cannot be found or started.',
        next: INSTALL_TALOSCTL,
      });
    }
    if (result.ended !== 'exit') return fault(result.ended === 'timeout' ? 'silent' : 'interrupted');
    return result.stderr.includes('Signal received') ? fault('interrupted') : { ok: true, value: result };
  }

  /** Runs a command against one node, and reads its stdout. */
  async ask<T>(target: Target, args: Arguments, read: (stdout: string) => T | undefined): Promise<Answer<T>> {
    const exit = await this.run([...args, ...targetArguments(target)], target);
    if (!exit.ok) return exit;
    const { code, stdout, stderr } = exit.value;
    // A node's own failure can come as a warning, with exit code 0.
    if (code !== 0 || stderr.includes('rpc error')) return faultOfStderr(stderr);
    const value = read(stdout);
    return value === undefined ? fault('unreadable') : { ok: true, value };
  }
}
