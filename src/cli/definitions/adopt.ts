import type { CommandDefinition } from './definition.js';

export const ADOPT_COMMANDS: readonly CommandDefinition[] = [];
