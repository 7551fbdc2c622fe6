// npm run docs: rewrites the generated parts of docs/reference. A test fails while one is stale.
import { writeFileSync } from 'node:fs';
import { generatedPages } from './pages.js';
import { UNEXPLAINED } from './tables.js';

for (const [path, text] of generatedPages()) {
  writeFileSync(path, text);
  for (const line of text.split('\n').filter((it) => it.includes(`| ${UNEXPLAINED} |`))) {
    console.error(`${path} has a new row. Write what it means in place of ${UNEXPLAINED}: ${line}`);
    process.exitCode = 1;
  }
}
