import type { Step } from './step.js';

/** Tells how old a look at the machines has grown. Only the time of day shows that the worker's host has been asleep. */
export function stopwatch(step: Pick<Step, 'now'>): () => number {
  const [steady, timeOfDay] = [step.now(), Date.now()];
  return () => Math.max(step.now() - steady, Date.now() - timeOfDay);
}
