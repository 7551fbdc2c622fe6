import { createHash } from 'node:crypto';
import { chmod, mkdir, writeFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { unzipSync } from 'fflate';
import { Parser, type ReadEntry } from 'tar';
import { z } from 'zod';
import { errorCode } from '../error-code.js';
import type { Environment } from '../home.js';
import type { Release } from './catalog.js';
import { InstallError } from './install-error.js';

const DOWNLOAD_LIMIT_MS = 20 * 60_000;
const githubRelease = z.object({ assets: z.array(z.object({ name: z.string(), digest: z.string().nullish() })) });

async function download(url: string, env: Environment): Promise<Buffer> {
  const { EnvHttpProxyAgent, fetch } = (await import('undici')).default;
  const dispatcher = new EnvHttpProxyAgent({
    httpProxy: '',
    httpsProxy: env['https_proxy'] ?? env['HTTPS_PROXY'] ?? '',
    noProxy: env['no_proxy'] ?? env['NO_PROXY'] ?? '',
  });
  try {
    const response = await fetch(url, { dispatcher, signal: AbortSignal.timeout(DOWNLOAD_LIMIT_MS) });
    if (!response.ok) throw new InstallError(`${url} answered HTTP ${response.status}`);
    return Buffer.from(await response.arrayBuffer());
  } catch (error) {
    if (error instanceof InstallError) throw error;
    throw new InstallError(`${url} could not be fetched (${errorCode(error) ?? 'no answer'})`);
  } finally {
    await dispatcher.destroy();
  }
}

/** Reads the output of sha256sum or sha512sum, a checksum alone, or GitHub's description of a release. */
function publishedChecksum(text: string, file: string): string | undefined {
  if (text.startsWith('{')) {
    const assets = githubRelease.safeParse(JSON.parse(text)).data?.assets;
    return assets?.find((asset) => asset.name === file)?.digest?.replace('sha256:', '');
  }
  const lines = text.split('\n').map((line) => line.trim().split(/\s+\*?/));
  const line = lines.find(([, name]) => (name === undefined ? lines.length === 1 : basename(name) === file));
  return line?.[0]?.toLowerCase();
}

function untar(archive: Buffer, name: string): Promise<Buffer | undefined> {
  return new Promise((resolve, reject) => {
    new Parser({
      filter: (path, entry) => basename(path) === name && (entry as ReadEntry).type === 'File',
      onReadEntry: (entry) => resolve(entry.concat()),
    })
      .on('end', () => resolve(undefined))
      .on('error', reject)
      .end(archive);
  });
}

/** Takes one file's bytes, so that no path in an archive is ever written to. */
async function unpack(bytes: Buffer, file: string, name: string): Promise<Uint8Array | undefined> {
  if (file.endsWith('.tar.gz')) return untar(bytes, name);
  if (!file.endsWith('.zip')) return bytes;
  return Object.values(unzipSync(bytes, { filter: (entry) => entry.name.split('/').at(-1) === name }))[0];
}

export async function installFromRelease(
  release: Release,
  name: string,
  into: string,
  env: Environment,
): Promise<void> {
  const file = basename(release.url);
  const expected = publishedChecksum((await download(release.checksumsUrl, env)).toString().trim(), file);
  if (!expected) throw new InstallError(`${release.checksumsUrl} has no checksum for ${file}`);
  const bytes = await download(release.url, env);
  const actual = createHash(expected.length === 128 ? 'sha512' : 'sha256')
    .update(bytes)
    .digest('hex');
  if (actual !== expected) throw new InstallError(`${file} does not match its published checksum, and was not kept`);
  const program = await unpack(bytes, file, name);
  if (!program) throw new InstallError(`${file} does not hold ${name}`);
  await mkdir(join(into, 'bin'), { recursive: true });
  await writeFile(join(into, 'bin', name), program, { flush: true });
  await chmod(join(into, 'bin', name), 0o755);
}
