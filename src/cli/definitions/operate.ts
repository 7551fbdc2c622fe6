import type { CommandDefinition } from './definition.js';

export const OPERATE_COMMANDS: readonly CommandDefinition[] = [];
