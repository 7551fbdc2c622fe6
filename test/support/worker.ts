import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';

export const CLI = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));

export interface WorkerProcess {
  pid: number;
  /** All that it has printed. */
  log(): string;
  /** Resolves with the exit code, or null after a signal that it did not handle. */
  signal(name: NodeJS.Signals): Promise<number | null>;
}

/** Runs the built `firstboot worker`, and returns once it is ready. */
export async function startWorkerProcess(env: Record<string, string | undefined>, cli = CLI): Promise<WorkerProcess> {
  const child = spawn(process.execPath, [cli, 'worker'], {
    env: { ...process.env, ...env },
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  const exited = once(child, 'close').then(([code]) => code);
  let log = '';
  await new Promise<void>((resolve, reject) => {
    let ready = false;
    for (const stream of [child.stdout, child.stderr]) {
      stream.on('data', (chunk) => {
        log += chunk;
        ready ||= log.includes('Worker ready');
        if (ready) resolve();
      });
    }
    void exited.then(() => reject(new Error(`The worker ended before it was ready:\n${log}`)));
  });
  return {
    pid: child.pid!,
    log: () => log,
    signal(name) {
      child.kill(name);
      return exited;
    },
  };
}
