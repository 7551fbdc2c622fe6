import { temporalSettings } from '../adapters/temporal/connection.js';
import { embeddedPaths } from '../embedded/settings.js';
import { withTemporal } from './runs/temporal.js';
import { type Call, UsageError } from './session/call.js';
import type { Outcome } from './session/outcome.js';

export async function serve(call: Call): Promise<Outcome> {
  const settings = temporalSettings(call.env);
  if (settings.configured) {
    throw new UsageError(
      `serve runs the embedded server, but your settings name Temporal at ${settings.address}.`,
      'For that server, run: firstboot worker',
    );
  }
  return withTemporal(call, { worker: 'shared' }, async ({ address, uiUrl, taskQueue }) => {
    const { log } = embeddedPaths(call.env);
    const outcome = {
      json: { address, uiUrl, taskQueue, log },
      lines: [
        `Serving Temporal at ${address}, with a worker on the task queue ${taskQueue}.`,
        `Its log is ${log}`,
        'Schedules fire until you stop this with Ctrl-C.',
      ],
    };
    const stopped = call.untilStopped();
    call.out.result(outcome);
    await stopped;
    return outcome;
  });
}
