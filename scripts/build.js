// Compiles src into dist and bundles the workflows, so that a worker starts without webpack.
import { execFileSync } from 'node:child_process';
import { chmodSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { inputsDigest, isBuilt, root, stampPath } from './stamp.js';

// npm runs `prepare` twice for one install from git, and again for each pack.
if (process.env.npm_lifecycle_event === 'prepare' && isBuilt()) process.exit(0);

const inputs = inputsDigest();
const dist = join(root, 'dist');
const tsc = join(dirname(createRequire(import.meta.url).resolve('typescript/package.json')), 'bin', 'tsc');

/**
 * Each worker parses and copies the bundle's source map as it starts, and needs only the positions in it.
 * @param {string} code @returns {string}
 */
function withoutSourceTexts(code) {
  const start = code.lastIndexOf('base64,') + 'base64,'.length;
  const { sourcesContent: _, ...map } = JSON.parse(Buffer.from(code.slice(start), 'base64').toString());
  return code.slice(0, start) + Buffer.from(JSON.stringify(map)).toString('base64');
}

rmSync(dist, { recursive: true, force: true });
execFileSync(process.execPath, [tsc, '-p', root], { stdio: 'inherit' });
chmodSync(join(dist, 'cli', 'main.js'), 0o755);

const { bundleWorkflowCode, DefaultLogger } = await import('@temporalio/worker');
const { code } = await bundleWorkflowCode({
  workflowsPath: join(dist, 'workflows', 'index.js'),
  // The sandbox loads one file, so a dynamic import must stay in it.
  webpackConfigHook: (config) => ({
    ...config,
    module: { ...config.module, parser: { javascript: { dynamicImportMode: 'eager' } } },
  }),
  logger: new DefaultLogger('ERROR'),
});
writeFileSync(join(dist, 'workflow-bundle.js'), withoutSourceTexts(code));
writeFileSync(stampPath, inputs);
