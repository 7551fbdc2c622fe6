import { shellWord } from '../domain/shell-word.js';
import { importCluster } from '../import/import.js';
import type { Call } from './session/call.js';
import { EXIT, type Outcome } from './session/outcome.js';
import { withPrograms } from './session/store.js';
import { count, paint, table } from './terminal/text.js';

interface Options {
  output: string;
  cluster?: string;
  rendered?: string;
  secrets?: string;
  envFile?: string[];
  address?: string[];
  controlplane?: string[];
  worker?: string[];
}

export async function importFiles(call: Call<Options>): Promise<Outcome> {
  const { args, options, env } = call;
  const request = {
    source: args[0] ?? '.',
    path: options.output,
    cluster: options.cluster,
    rendered: options.rendered,
    secrets: options.secrets,
    envFiles: options.envFile,
    addresses: options.address,
    controlPlanes: options.controlplane,
    workers: options.worker,
    env,
  };
  const result = await withPrograms(call, () => importCluster(request));
  const { path, nodes, notes, toDo } = result;
  const rows = nodes.map(({ name, role, address, config }) => [name, role, address, config]);
  return {
    code: toDo.length > 0 ? EXIT.findings : EXIT.done,
    json: result,
    lines: [
      ...table(['NODE', 'ROLE', 'ADDRESS', 'CONFIG'], rows),
      ...notes.map((text) => [paint('cyan', 'Note: '), text]),
      ...toDo.map((text) => [paint('yellow', 'To do: '), text]),
      `Wrote ${path} with ${count(nodes.length, 'node')} from ${result.from}. ${toDo.length > 0 ? 'After that' : 'Next'}, run: firstboot plan ${shellWord(path)}`,
    ],
  };
}
