// Compiles src into dist, and bundles the executable and the workflows. dist/.cache lets the next build redo only what has changed.
import { execFileSync } from 'node:child_process';
import { chmodSync, existsSync, mkdirSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { bundleWorkflows } from './bundle.js';
import { bundleCommands } from './bundle-commands.js';
import { inputsDigest, isBuilt, root, stampPath } from './stamp.js';

// npm runs `prepare` twice for one install from git, and again for each pack.
if (process.env.npm_lifecycle_event === 'prepare' && isBuilt()) process.exit(0);

const inputs = inputsDigest();
const dist = join(root, 'dist');
const tsc = join(dirname(createRequire(import.meta.url).resolve('typescript/package.json')), 'bin', 'tsc');

mkdirSync(join(dist, '.cache'), { recursive: true });
rmSync(stampPath, { force: true });
// tsc leaves the output of a source that is gone.
for (const name of readdirSync(dist, { recursive: true }).map(String)) {
  const source = join(root, 'src', name.replace(/\.(js|d\.ts)$/, '.ts'));
  const isOurs = name.startsWith('.cache') || name === 'workflow-bundle.js';
  if (!isOurs && !existsSync(source)) rmSync(join(dist, name), { recursive: true, force: true });
}
const incremental = ['--incremental', '--tsBuildInfoFile', join(dist, '.cache', 'tsc.json')];
execFileSync(process.execPath, [tsc, '-p', root, ...incremental], { stdio: 'inherit' });
await bundleCommands();
chmodSync(join(dist, 'cli', 'main.js'), 0o755);
await bundleWorkflows();
writeFileSync(stampPath, inputs);
