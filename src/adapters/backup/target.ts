import { join } from 'node:path';
import { type BackupSettings, bucketOf } from '../../domain/backup/settings.js';
import { type Environment, firstbootHome, userHome } from '../home.js';
import { FolderTarget } from './folder.js';
import type { BackupTarget } from './port.js';

export type OpenTarget = (settings: BackupSettings, cluster: string, signal: AbortSignal) => Promise<BackupTarget>;

/** Each cluster has a folder of its own name under `to`. The S3 client is large, and is loaded only where it is used. */
export function backupTargets(env: Environment): OpenTarget {
  return async ({ to, endpoint, region }, cluster, signal) => {
    const s3 = bucketOf(to);
    if (!s3) {
      const folder = to?.replace(/^~/, () => userHome(env)) ?? join(firstbootHome(env), 'backups');
      return new FolderTarget(join(folder, cluster), signal);
    }
    const { S3Target } = await import('./s3.js');
    const named = region ?? (env['AWS_REGION'] || env['AWS_DEFAULT_REGION']);
    return new S3Target({ bucket: s3.bucket, prefix: `${s3.prefix}${cluster}/`, endpoint, region: named }, signal);
  };
}
