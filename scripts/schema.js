// Rewrites schema/cluster.schema.json from the zod schema. A test fails while that file is stale.
import { writeFileSync } from 'node:fs';
import { tsImport } from 'tsx/esm/api';

const { clusterJsonSchema } = await tsImport('../src/cluster-file/schema.ts', import.meta.url);
const target = new URL('../schema/cluster.schema.json', import.meta.url);
writeFileSync(target, `${JSON.stringify(clusterJsonSchema(), undefined, 2)}\n`);
