import { deprecatePatch, upsertSearchAttributes } from '@temporalio/workflow';
import { CLUSTER_ATTRIBUTE, PHASE_ATTRIBUTE } from '../../domain/status.js';

/** How a run is found in the web UI's list. */
export interface Tags {
  phase(phase: string): void;
}

export function attributeTags(cluster: string): Tags {
  const set = (name: string, value: string): void =>
    upsertSearchAttributes([{ key: { name, type: 'KEYWORD' }, value }]);
  set(CLUSTER_ATTRIBUTE, cluster);
  return { phase: (phase) => set(PHASE_ATTRIBUTE, phase) };
}

/**
 * For a server without firstboot's attributes. Every server lists a run's patch ids under TemporalChangeVersion, and a
 * deprecated patch replays whether or not the history has it. An id cannot be taken back, so `past:` ends a phase.
 */
export function builtInTags(cluster: string): Tags {
  let current: string | undefined;
  deprecatePatch(`cluster:${cluster}`);
  return {
    phase(phase) {
      if (current !== undefined && current !== phase) deprecatePatch(`past:${current}`);
      deprecatePatch(`phase:${phase}`);
      current = phase;
    },
  };
}
