import { createHash, randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { devNull } from 'node:os';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { expect, test } from '@jest/globals';
import { backupTargets } from '../../src/adapters/backup/target.js';
import { backupSchema } from '../../src/domain/backup/settings.js';
import { scratchFolders } from '../support/folders.js';
import { localServers } from '../support/local-server.js';

const [serve, scratch] = [localServers(), scratchFolders()];

/** Writes to a server that, as AWS does under Object Lock, refuses an upload without its MD5. Returns each signature. */
async function signaturesOfUpload(bytes: number, awsConfig: string): Promise<string[]> {
  const signatures: string[] = [];
  const address = await serve(
    createServer((request, response) => {
      void buffer(request).then((body) => {
        const unchecked = request.headers['content-md5'] !== createHash('md5').update(body).digest('base64');
        if (request.method !== 'PUT') return response.end('<Result><UploadId>1</UploadId></Result>');
        signatures.push(request.headers.authorization ?? '');
        response.writeHead(unchecked ? 400 : 200, { etag: '"1"' });
        return response.end(unchecked ? '<Error><Code>InvalidRequest</Code></Error>' : '');
      });
    }),
  );
  const file = join(scratch(), 'config');
  writeFileSync(file, awsConfig);
  for (const name of ['AWS_REGION', 'AWS_PROFILE']) delete process.env[name];
  Object.assign(process.env, {
    AWS_ACCESS_KEY_ID: 'id',
    AWS_SECRET_ACCESS_KEY: 'key',
    AWS_EC2_METADATA_DISABLED: 'true',
    AWS_CONFIG_FILE: file,
    AWS_SHARED_CREDENTIALS_FILE: devNull,
  });
  const settings = backupSchema.parse({ to: 's3://backups', endpoint: `http://${address}` });
  const target = await backupTargets({})(settings, 'lab', new AbortController().signal);
  await target.write('snapshot', [randomBytes(bytes)]).finally(() => target.close?.());
  return signatures;
}

test('each part of an upload has its MD5, and a server without regions is signed for us-east-1', async () => {
  expect(await signaturesOfUpload(9 * 2 ** 20, '')).toEqual(Array(2).fill(expect.stringContaining('/us-east-1/')));
});

test('so has a small file, which is signed for the region of the AWS config file', async () => {
  expect(await signaturesOfUpload(10, '[default]\nregion = garage\n')).toEqual([expect.stringContaining('/garage/')]);
});
