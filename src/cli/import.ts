import { ensureTalosctl } from '../adapters/programs/talosctl.js';
import { ProblemError } from '../domain/problems.js';
import { shellWord } from '../domain/shell-word.js';
import type { ConvertRequest } from '../import/convert/convert.js';
import { refusal } from '../import/files.js';
import { type Imported, importCluster } from '../import/import.js';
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
  convert?: boolean;
  live?: boolean;
  patches?: string[];
}

function outcomeOf(
  result: Omit<Imported, 'nodes'> & { nodes: unknown[] },
  shown: NonNullable<Outcome['lines']>,
): Outcome {
  const { path, nodes, notes, toDo } = result;
  return {
    code: toDo.length > 0 ? EXIT.findings : EXIT.done,
    json: result,
    lines: [
      ...shown,
      ...notes.map((text) => [paint('cyan', 'Note: '), text]),
      ...toDo.map((text) => [paint('yellow', 'To do: '), text]),
      `Wrote ${path} with ${count(nodes.length, 'node')} from ${result.from}. ${toDo.length > 0 ? 'After that' : 'Next'}, run: firstboot plan ${shellWord(path)}`,
    ],
  };
}

async function convert(call: Call<Options>, request: ConvertRequest): Promise<Outcome> {
  const { convertCluster } = await import('../import/convert/convert.js');
  const result = await withPrograms(call, () =>
    convertCluster({ ...request, talosctlFor: (version) => ensureTalosctl(version, call.env) }),
  );
  const rows = result.nodes.map(({ name, role, address, differences }) => [
    name,
    role,
    address,
    differences ? differences.join(', ') || 'none' : 'it cannot be rendered',
  ]);
  const files = (title: string, paths: string[]): string[] =>
    paths.length > 0 ? [title, ...paths.map((it) => `  ${it}`)] : [];
  return outcomeOf(result, [
    ...table(['NODE', 'ROLE', 'ADDRESS', `DIFFERENCES FROM ${request.live ? 'WHAT IT RUNS' : 'ITS OLD CONFIG'}`], rows),
    ...files('Keep these files, which firstboot reads:', result.keep),
    ...files('New beside it:', result.files),
  ]);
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
  const { live, patches } = options;
  if (options.convert) return convert(call, { ...request, live, patches });
  if (live ?? patches)
    throw new ProblemError(refusal(`--${live ? 'live' : 'patches'} is for a conversion.`, 'Add: --convert'));
  const result = await withPrograms(call, () => importCluster(request));
  const rows = result.nodes.map(({ name, role, address, config }) => [name, role, address, config]);
  return outcomeOf(result, table(['NODE', 'ROLE', 'ADDRESS', 'CONFIG'], rows));
}
