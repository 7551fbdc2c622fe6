// Bundles the executable with its libraries. Loading a thousand small files takes longer than most commands' work.
import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { root } from './stamp.js';

/** @param {string[]} inputs The files that went into a bundle. @returns {string} */
function licencesOf(inputs) {
  const folders = new Set(inputs.flatMap((path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []));
  const notices = [...folders].sort().map((folder) => {
    const read = (name) => readFileSync(join(root, folder, name), 'utf8');
    const { name, version, license } = JSON.parse(read('package.json'));
    const files = readdirSync(join(root, folder)).filter((it) => /^(licen[cs]e|notice)/i.test(it));
    return [`${name} ${version} (${license})`, ...files.map(read)].join('\n\n');
  });
  return notices.join('\n\n---\n\n');
}

/** Writes over what tsc has made of the two entry points. @returns {Promise<void>} */
export async function bundleCommands() {
  // A tree that is built can be packed with no packages installed.
  const { build } = await import('esbuild');
  rmSync(join(root, 'dist/chunks'), { recursive: true, force: true });
  const { metafile } = await build({
    absWorkingDir: root,
    entryPoints: ['src/cli/main.ts', 'src/embedded/host-main.ts'],
    outdir: 'dist',
    chunkNames: 'chunks/[name]-[hash]',
    bundle: true,
    splitting: true,
    format: 'esm',
    platform: 'node',
    // Temporal's packages load native code and threads by their paths, and bring gRPC. Only a backup to a bucket loads Amazon's.
    external: ['@temporalio/*', '@grpc/*', '@aws-sdk/*', '@smithy/*'],
    banner: {
      js: "import { createRequire as $require } from 'node:module'; const require = $require(import.meta.url);",
    },
    metafile: true,
    logLevel: 'error',
  });
  writeFileSync(join(root, 'dist/chunks/LICENSES.txt'), licencesOf(Object.keys(metafile.inputs)));
}
