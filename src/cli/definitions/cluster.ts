import type { CommandDefinition } from './definition.js';

export const CLUSTER_COMMANDS: readonly CommandDefinition[] = [];
