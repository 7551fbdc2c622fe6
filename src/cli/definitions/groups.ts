import { ADOPT_COMMANDS } from './adopt.js';
import { BACKUP_COMMANDS } from './backup.js';
import { CLUSTER_COMMANDS } from './cluster.js';
import type { CommandDefinition } from './definition.js';
import { FILE_COMMANDS } from './file.js';
import { OPERATE_COMMANDS } from './operate.js';
import { POWER_COMMANDS } from './power.js';
import { REMOVAL_COMMANDS } from './removal.js';
import { SERVICE_COMMANDS } from './service.js';

export const GROUPS: [heading: string, commands: readonly CommandDefinition[]][] = [
  ['Build and change a cluster:', CLUSTER_COMMANDS],
  ['Look at a file:', FILE_COMMANDS],
  ['Set up and get access:', ADOPT_COMMANDS],
  ['Keep a cluster right:', OPERATE_COMMANDS],
  ['Reboot and power:', POWER_COMMANDS],
  ['Back up and restore:', BACKUP_COMMANDS],
  ['Take machines out:', REMOVAL_COMMANDS],
  ['Run or rehearse:', SERVICE_COMMANDS],
];
