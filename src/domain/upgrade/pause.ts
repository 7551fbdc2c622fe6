/** Each is the name of a signal of applyCluster and rollConfig. */
export const PAUSE = 'pause';
export const CONTINUE = 'continue';
/** The query for a `PauseState`. */
export const PAUSE_QUERY = 'pauseState';
export const PAUSED_PHASE = 'paused';

/** `requested`: the run finishes the nodes that it has begun, and starts no other. */
export type PauseState = 'none' | 'requested' | 'paused';
