import { FIRST_BOOT } from './first-boot.js';
import { ROLL } from './roll.js';
import type { Script } from './script.js';
import { UPKEEP } from './upkeep.js';

export const SCRIPTS: Record<string, Script> = { ...FIRST_BOOT, ...ROLL, ...UPKEEP };
