import { fileURLToPath } from 'node:url';

/** The path of a file that the package ships. This module is two folders deep in src, in dist and in a bundle. */
export function packageFile(path: string): string {
  return fileURLToPath(new URL(`../../${path}`, import.meta.url));
}

export const WORKFLOW_BUNDLE = packageFile('dist/workflow-bundle.js');
