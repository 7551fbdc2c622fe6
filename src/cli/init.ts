import { createTalos } from '../adapters/talos/talos.js';
import { shellWord } from '../domain/shell-word.js';
import { init as writeFirstFile } from '../init/init.js';
import type { Call } from './session/call.js';
import { EXIT, type Outcome } from './session/outcome.js';
import { paint, table } from './terminal/text.js';

export async function init(call: Call<{ cluster: string; controlPlanes?: string; output: string }>): Promise<Outcome> {
  const { cluster, controlPlanes, output } = call.options;
  const result = await writeFirstFile({
    path: output,
    cluster,
    addresses: call.args,
    controlPlanes: controlPlanes === undefined ? undefined : Number(controlPlanes),
    talos: createTalos(),
    signal: call.signal,
  });
  call.out.warn(...result.warnings);
  const up = `firstboot up ${shellWord(output)}`;
  const rows = result.nodes.map(({ name, role, address, installDisk, preinstalled }) => [
    name,
    role,
    address,
    installDisk ?? (preinstalled ? 'none: Talos is installed' : paint('red', 'none')),
  ]);
  return {
    code: result.toDo.length > 0 ? EXIT.findings : EXIT.done,
    json: result,
    lines: result.example
      ? [`Wrote an example to ${output}. Put in your own addresses and disks, then run: ${up}`]
      : [
          ...table(['NODE', 'ROLE', 'ADDRESS', 'DISK TO ERASE'], rows),
          ...result.toDo.map((text) => [paint('yellow', 'To do: '), text]),
          `Wrote ${output}. Check each role and disk, then run: ${up}`,
        ],
  };
}
