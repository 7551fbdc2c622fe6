import { randomBytes } from 'node:crypto';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { devNull, tmpdir } from 'node:os';
import { join } from 'node:path';
import { CreateBucketCommand, PutObjectCommand, S3Client } from '@aws-sdk/client-s3';
import { freePort } from '../../src/adapters/free-port.js';
import { startService } from '../../src/adapters/process/run.js';
import { ensureProgram } from '../../src/adapters/programs/ensure.js';
import { until } from '../support/until.js';

export const BUCKET = 'backups';

// No client in this process may ask a metadata service for credentials or a region.
process.env['AWS_EC2_METADATA_DISABLED'] = 'true';

export interface S3Server {
  endpoint: string;
  client: S3Client;
  /** Settings under which the AWS credential chain finds these keys, and asks nothing else. */
  env: Record<string, string>;
  stop(): Promise<void>;
}

/** A real SeaweedFS. By default it listens on the host's own address, so every listener is put on loopback. */
export async function startS3(): Promise<S3Server> {
  const folder = await mkdtemp(join(tmpdir(), 'firstboot-s3-'));
  const credentials = { accessKeyId: 'firstboot', secretAccessKey: randomBytes(20).toString('hex') };
  const keys = [{ accessKey: credentials.accessKeyId, secretKey: credentials.secretAccessKey }];
  const config = join(folder, 's3.json');
  await writeFile(
    config,
    JSON.stringify({ identities: [{ name: 'test', credentials: keys, actions: ['Admin', 'Read', 'Write', 'List'] }] }),
  );
  const ports: Record<string, number> = {};
  for (const part of ['master', 'volume', 'filer', 's3'])
    for (const name of [`${part}.port`, `${part}.port.grpc`]) ports[name] = await freePort();
  const flags = {
    ...ports,
    dir: folder,
    ip: '127.0.0.1',
    'ip.bind': '127.0.0.1',
    'master.telemetry': false,
    'master.peers': 'none',
    'master.volumeSizeLimitMB': 256,
    'volume.max': 30,
    'volume.minFreeSpace': '0',
    'filer.localSocket': join(folder, 'filer.sock'),
    s3: true,
    's3.config': config,
    's3.port.iceberg': 0,
    's3.localSocket': join(folder, 's3.sock'),
  };
  const words = Object.entries(flags).map(([name, value]) => `-${name}=${value}`);
  const service = startService(await ensureProgram('weed'), [`-logdir=${folder}`, 'server', ...words], {
    HOME: folder,
    TMPDIR: folder,
  });
  let output: string | undefined;
  void service.ended.then((text) => (output = text));
  const endpoint = `http://127.0.0.1:${ports['s3.port']}`;
  const client = new S3Client({ endpoint, credentials, region: 'us-east-1', forcePathStyle: true, maxAttempts: 5 });
  const stop = async (): Promise<void> => {
    client.destroy();
    if (output === undefined && service.pid) process.kill(service.pid, 'SIGKILL');
    await service.ended;
    await rm(folder, { recursive: true, force: true });
  };
  try {
    await until(() => output ?? client.send(new CreateBucketCommand({ Bucket: BUCKET })));
    if (output !== undefined) throw new Error(`SeaweedFS ended: ${output}`);
    await until(() => client.send(new PutObjectCommand({ Bucket: BUCKET, Key: 'ready', Body: 'ready' })));
  } catch (error) {
    await stop();
    throw error;
  }
  const env = {
    AWS_ACCESS_KEY_ID: credentials.accessKeyId,
    AWS_SECRET_ACCESS_KEY: credentials.secretAccessKey,
    AWS_PROFILE: '',
    AWS_EC2_METADATA_DISABLED: 'true',
    AWS_CONFIG_FILE: devNull,
    AWS_SHARED_CREDENTIALS_FILE: devNull,
  };
  return { endpoint, client, env, stop };
}
