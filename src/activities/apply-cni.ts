import type { Core } from '../domain/spec/views.js';
import { readPinnedManifest } from './support/secrets.js';
import type { Step } from './support/step.js';

export async function applyCni(step: Step, core: Core): Promise<void> {
  await readPinnedManifest(step, core);
}
