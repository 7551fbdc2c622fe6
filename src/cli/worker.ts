import { startWorker } from '../worker.js';

/** Runs until SIGTERM or SIGINT, then drains. */
export async function worker(): Promise<void> {
  const running = await startWorker({ env: process.env });
  for (const signal of ['SIGTERM', 'SIGINT']) process.on(signal, () => void running.stop().catch(() => {}));
  await running.ended;
}
