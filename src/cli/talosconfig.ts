import { validityOf } from '../adapters/credentials/certificates.js';
import { mergeTalosconfig, storedTalosconfig, talosconfigPath, writeTalosconfig } from '../operations/credentials/talosconfig.js';
import type { Call, Outcome } from './support/call.js';
import { outputOf, savedOutcome, type SaveOptions } from './support/saved.js';
import { useStore } from './support/store.js';
import { readSource, siteOfSource, type Source } from './support/target.js';
import { shellWord } from './support/text.js';

function controlPlanesOf(source: Source): string[] {
  const nodes = source.kind === 'lock' ? source.spec.nodes : source.file.content.nodes.map(({ role, address }) => ({ role, ...address }));
  return nodes.filter(({ role }) => role === 'controlplane').map(({ address }) => address);
}

export async function talosconfig(call: Call<SaveOptions>): Promise<Outcome> {
  const output = outputOf(call.options);
  const source = await readSource(call.args[0]);
  const site = siteOfSource(source);
  const controlPlanes = controlPlanesOf(source);
  const usable = await storedTalosconfig(useStore(call), site, controlPlanes);
  const { context, roles, client } = usable.talosconfig;
  const notAfter = new Date(validityOf(client).notAfter);
  if (notAfter.getTime() <= Date.now()) call.out.warn('This talosconfig has expired. Run: firstboot renew');

  const saved = call.options.merge
    ? await mergeTalosconfig(usable, output ?? talosconfigPath(call.env))
    : output && (await writeTalosconfig(usable, output));
  if (!saved) return { json: { cluster: site.cluster, context, roles, notAfter, talosconfig: usable.text }, raw: usable.text };
  const flags = [output && `--talosconfig ${shellWord(output)}`, !saved.current && `--context ${shellWord(saved.context)}`];
  return savedOutcome(site.cluster, saved, ['talosctl', ...flags, `--nodes ${controlPlanes[0]} version`].filter(Boolean).join(' '));
}
