import { createHash } from 'node:crypto';
import { Readable } from 'node:stream';
import {
  AbortMultipartUploadCommand,
  DeleteObjectCommand,
  GetObjectCommand,
  ListMultipartUploadsCommand,
  paginateListObjectsV2,
  S3Client,
} from '@aws-sdk/client-s3';
import { Upload } from '@aws-sdk/lib-storage';
import { loadConfig, NODE_REGION_CONFIG_FILE_OPTIONS, NODE_REGION_CONFIG_OPTIONS } from '@smithy/core/config';
import { backupFailed } from '../../domain/backup/problems.js';
import { errorCode } from '../error-code.js';
import type { BackupTarget, Chunks } from './port.js';

export interface S3Place {
  bucket: string;
  /** Ends in `/`. */
  prefix: string;
  endpoint: string | undefined;
  region: string | undefined;
}

/** Parts are held in memory. S3 takes 10,000 of them, which makes 78 GiB. */
const UPLOAD = { partSize: 8 * 1024 * 1024, queueSize: 2 };
const LIMITS = { connectionTimeout: 10_000, socketTimeout: 60_000 };

const UPLOADS = ['PutObjectCommand', 'UploadPartCommand'];

/** That of the AWS settings. Most other servers have no regions, and their signatures still need one. */
const regionOrAny = (): (() => Promise<string>) =>
  loadConfig({ ...NODE_REGION_CONFIG_OPTIONS, default: 'us-east-1' }, NODE_REGION_CONFIG_FILE_OPTIONS);

const LOGIN = 'Give the service AWS credentials (such as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY)';
const ALLOW = `${LOGIN} that may list, read, write and delete there`;
const CAUSES: Record<string, [cause: string, next: string]> = {
  CredentialsProviderError: ['the service has no AWS credentials', LOGIN],
  InvalidAccessKeyId: ['the server does not know the access key', ALLOW],
  SignatureDoesNotMatch: ['the secret access key is wrong', ALLOW],
  ExpiredToken: ['the credentials have expired', ALLOW],
  AccessDenied: ['access is denied', ALLOW],
  NoSuchBucket: ['the bucket does not exist', 'Create the bucket, or correct backup.to'],
  NoSuchKey: ['it is not there', 'See what is, with: firstboot backups'],
  RequestTimeTooSkewed: ["the service's clock is wrong", 'Set its clock'],
};

export class S3Target implements BackupTarget {
  readonly location: string;
  readonly #client: S3Client;
  readonly #bucket: { Bucket: string };
  readonly #prefix: string;
  readonly #call: { abortSignal: AbortSignal };

  constructor({ bucket, prefix, endpoint, region }: S3Place, signal: AbortSignal) {
    this.location = `s3://${bucket}/${prefix.slice(0, -1)}`;
    this.#bucket = { Bucket: bucket };
    this.#prefix = prefix;
    this.#call = { abortSignal: signal };
    this.#client = new S3Client({
      ...(endpoint && { endpoint, forcePathStyle: true }),
      ...(region ? { region } : endpoint && { region: regionOrAny() }),
      followRegionRedirects: true,
      requestHandler: LIMITS,
      // Many other servers refuse AWS's newer checksums. The request's signature covers each part's hash.
      requestChecksumCalculation: 'WHEN_REQUIRED',
      responseChecksumValidation: 'WHEN_REQUIRED',
    });
    // A bucket with Object Lock takes no upload without a checksum, and every server knows this one.
    this.#client.middlewareStack.add(
      (next, { commandName = '' }) =>
        (args) => {
          const { body, headers } = args.request as { body?: string | Uint8Array; headers: Record<string, string> };
          if (UPLOADS.includes(commandName))
            headers['content-md5'] = createHash('md5')
              .update(body ?? '')
              .digest('base64');
          return next(args);
        },
      { step: 'build' },
    );
  }

  list(): Promise<Map<string, number>> {
    return this.#doing('list', async () => {
      const sizes = new Map<string, number>();
      const query = { ...this.#bucket, Prefix: this.#prefix, Delimiter: '/' };
      for await (const page of paginateListObjectsV2({ client: this.#client }, query, this.#call))
        for (const { Key = '', Size = 0 } of page.Contents ?? []) sizes.set(Key.slice(this.#prefix.length), Size);
      return sizes;
    });
  }

  /** A cancelled run ends `chunks` with an error, so the upload is still there to clear its parts. */
  async write(name: string, chunks: Chunks): Promise<void> {
    const Body = Readable.from(chunks, { objectMode: false });
    try {
      await new Upload({ client: this.#client, params: { ...this.#object(name), Body }, ...UPLOAD }).done();
    } catch (error) {
      throw error === Body.errored ? error : this.#failure('write to', error);
    } finally {
      Body.destroy();
    }
  }

  async *read(name: string): AsyncGenerator<Uint8Array> {
    try {
      const { Body } = await this.#client.send(new GetObjectCommand(this.#object(name)), this.#call);
      yield* Body as Readable;
    } catch (error) {
      throw this.#failure(`read ${name} in`, error);
    }
  }

  async remove(name: string): Promise<void> {
    const command = new DeleteObjectCommand(this.#object(name));
    await this.#doing(`remove ${name} from`, () => this.#client.send(command, this.#call));
  }

  clearUnfinished(abandoned: (name: string) => boolean): Promise<void> {
    return this.#doing('clear unfinished uploads in', async () => {
      let after = {};
      for (let more = true; more;) {
        const query = new ListMultipartUploadsCommand({ ...this.#bucket, Prefix: this.#prefix, ...after });
        const page = await this.#client.send(query, this.#call);
        for (const { Key = '', UploadId } of page.Uploads ?? [])
          if (Key.startsWith(this.#prefix) && abandoned(Key.slice(this.#prefix.length)))
            await this.#client.send(new AbortMultipartUploadCommand({ ...this.#bucket, Key, UploadId }), this.#call);
        after = { KeyMarker: page.NextKeyMarker, UploadIdMarker: page.NextUploadIdMarker };
        more = page.IsTruncated ?? false;
      }
    });
  }

  close(): void {
    this.#client.destroy();
  }

  #object(name: string): { Bucket: string; Key: string } {
    return { ...this.#bucket, Key: this.#prefix + name };
  }

  #doing<T>(action: string, work: () => Promise<T>): Promise<T> {
    return work().catch((error: unknown) => Promise.reject(this.#failure(action, error)));
  }

  /** A server's message may quote the request and its credentials, so only the error's name is passed on. */
  #failure(action: string, error: unknown): unknown {
    if (this.#call.abortSignal.aborted || !(error instanceof Object && 'name' in error)) return error;
    const name = /^\w{1,60}$/.exec(errorCode(error) ?? String(error.name))?.[0] ?? 'Error';
    const [cause, next] = CAUSES[name] ?? [
      'the request failed',
      "Check backup.endpoint, backup.region and the server, from the service's host",
    ];
    return backupFailed(
      `The service could not ${action} ${this.location}: ${cause} (${name}).`,
      `${next}. Then run the same command again.`,
    );
  }
}
