// Bundles the workflows, so that a worker starts without webpack.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { digestOf, root } from './stamp.js';

const bundle = 'dist/workflow-bundle.js';
const stamp = join(root, 'dist/.cache/bundle.json');

/**
 * Each worker parses and copies the bundle's source map as it starts, and needs only the positions in it.
 * @param {string} code @returns {string}
 */
function withoutSourceTexts(code) {
  const start = code.lastIndexOf('base64,') + 'base64,'.length;
  const { sourcesContent: _, ...map } = JSON.parse(Buffer.from(code.slice(start), 'base64').toString());
  return code.slice(0, start) + Buffer.from(JSON.stringify(map)).toString('base64');
}

/** Does nothing while each file that went into the last bundle is as it was. @returns {Promise<void>} */
export async function bundleWorkflows() {
  const last = existsSync(stamp) && JSON.parse(readFileSync(stamp, 'utf8'));
  if (last && last.digest === digestOf(last.files)) return;

  const files = [bundle, 'scripts/bundle.js', 'package-lock.json'];
  const noteFiles = ({ compilation }) => {
    const read = [...compilation.fileDependencies].map((path) => relative(root, path));
    files.push(...read.filter((path) => /^dist\/.*\.js$/.test(path)));
  };
  const { bundleWorkflowCode, DefaultLogger } = await import('@temporalio/worker');
  const { code } = await bundleWorkflowCode({
    workflowsPath: join(root, 'dist/workflows/index.js'),
    webpackConfigHook: (config) => ({
      ...config,
      // The sandbox loads one file, so a dynamic import must stay in it.
      module: { ...config.module, parser: { javascript: { dynamicImportMode: 'eager' } } },
      plugins: [...(config.plugins ?? []), (compiler) => compiler.hooks.done.tap('files', noteFiles)],
    }),
    logger: new DefaultLogger('ERROR'),
  });
  writeFileSync(join(root, bundle), withoutSourceTexts(code));
  writeFileSync(stamp, JSON.stringify({ files, digest: digestOf(files) }));
}
