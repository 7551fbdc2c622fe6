import type { CommanderError } from 'commander';
import { sharedAbort } from '../../adapters/time.js';
import type { CommandDefinition } from '../definitions/definition.js';
import { Output } from '../terminal/output.js';
import { problemLines } from '../terminal/text.js';
import type { Call } from './call.js';
import { errorDocument, exitCodeOf, RunFailure, type Trouble, troublesOf } from './failure.js';
import { EXIT, type ExitCode, type Outcome } from './outcome.js';

/** A second Ctrl-C skips the wait for cleanup. npm passes on the first, so that one comes twice. */
const SAME_KEYPRESS_MS = 1000;

function report(out: Output, problems: readonly Trouble[]): ExitCode {
  out.note(...problemLines(problems));
  out.result({ json: errorDocument(problems) });
  return exitCodeOf(problems);
}

/** A pipe takes its data late, and exiting would cut it short. */
async function exit(code: ExitCode): Promise<never> {
  await Promise.all([process.stdout, process.stderr].map((stream) => new Promise((done) => stream.write('', done))));
  await new Promise(setImmediate);
  process.exit(code || process.exitCode);
}

export async function refuseUsage(error: CommanderError & { command?: string }, json: boolean): Promise<never> {
  const reason = error.code === 'commander.help' ? 'a command is missing' : error.message.replace(/^error: /, '');
  const next = `See: ${['firstboot', error.command, '--help'].filter(Boolean).join(' ')}`;
  return exit(report(new Output(json, process.env), [{ type: 'Usage', message: reason, next }]));
}

/** Runs a command to its end or its interruption, prints what came of it, cleans up and exits. */
export async function execute(
  definition: CommandDefinition,
  args: string[],
  options: { json?: unknown },
): Promise<never> {
  const out = new Output(Boolean(options.json), process.env);
  const stop = sharedAbort();
  const cleanups: (() => Promise<void>)[] = [];
  let advice: string | undefined;
  let staysUp = false;
  let firstSignalAt: number | undefined;

  const cutShort = new Promise<never>((_, reject) => {
    process.on('uncaughtException', reject);
    for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP']) {
      process.on(name, () => {
        if (name === 'SIGINT' && Date.now() - (firstSignalAt ??= Date.now()) > SAME_KEYPRESS_MS)
          process.exit(EXIT.interrupted);
        const next = advice ?? 'Running it again is safe.';
        const interruption = new RunFailure([{ type: 'Interrupted', message: 'The command was stopped.', next }]);
        // The terminal has echoed ^C, which the next line overwrites.
        if (out.live && name === 'SIGINT') process.stderr.write('\r');
        if (!staysUp) reject(interruption);
        stop.abort(interruption);
      });
    }
  });
  const call: Call<never> = {
    args,
    options: options as never,
    env: process.env,
    out,
    signal: stop.signal,
    defer(cleanup) {
      let done: Promise<void> | undefined;
      const once = (): Promise<void> =>
        (done ??= Promise.resolve()
          .then(cleanup)
          .then(() => {}));
      cleanups.push(once);
      return once;
    },
    whenInterrupted: (text) => void (advice = text),
    untilStopped() {
      staysUp = true;
      return new Promise((resolve) =>
        stop.signal.aborted ? resolve() : stop.signal.addEventListener('abort', () => resolve()),
      );
    },
  };

  let code: ExitCode;
  try {
    const running = Promise.all([definition.load(), out.open()]).then(([handler]) => handler(call));
    const outcome: Outcome = await Promise.race([cutShort, running]);
    out.result(outcome);
    code = outcome.code ?? EXIT.done;
  } catch (error) {
    code = report(out, troublesOf(error));
  }
  out.close();
  stop.abort();
  for (let cleanup = cleanups.pop(); cleanup; cleanup = cleanups.pop()) await cleanup().catch(() => {});
  return exit(code);
}
