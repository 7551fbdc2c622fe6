import { validityOf } from '../adapters/credentials/certificates.js';
import { issueTalosconfig } from '../credentials/issue.js';
import {
  mergeTalosconfig,
  storedTalosconfig,
  talosconfigPath,
  type UsableTalosconfig,
  withEndpoints,
  writeTalosconfig,
} from '../credentials/talosconfig.js';
import { shellWord } from '../domain/shell-word.js';
import { freshCredential, issueRequest } from './fresh-credential.js';
import { type Call, UsageError } from './session/call.js';
import type { Outcome } from './session/outcome.js';
import { useStore } from './session/store.js';
import { accessOfSource, readSource, type Source } from './session/target.js';
import { outputOf, savedOutcome, type SaveOptions } from './terminal/saved.js';

interface Options extends SaveOptions {
  role?: string;
  ttl?: string;
}

function controlPlanesOf(source: Source): string[] {
  const nodes =
    source.kind === 'lock'
      ? source.spec.nodes
      : source.file.content.nodes.map(({ role, address }) => ({ role, ...address }));
  return nodes.filter(({ role }) => role === 'controlplane').map(({ address }) => address);
}

async function issued(call: Call<Options>, source: Source): Promise<UsableTalosconfig> {
  const { role } = call.options;
  if (role === undefined)
    throw new UsageError('--ttl needs --role.', 'For example: firstboot talosconfig --role os:reader --ttl 1h');
  const roles = role.split(',').map((name) =>
    name
      .trim()
      .toLowerCase()
      .replace(/^(os:)?/, 'os:'),
  );
  const request = await issueRequest(call, source);
  return withEndpoints(await issueTalosconfig({ ...request, roles }), request.spec, controlPlanesOf(source));
}

function stored(call: Call<Options>, source: Source): Promise<UsableTalosconfig> {
  const store = useStore(call);
  const read = (): Promise<UsableTalosconfig> =>
    storedTalosconfig(store, accessOfSource(source), controlPlanesOf(source));
  return freshCredential(call, source, 'talosconfig', read, (it) => it.talosconfig.client);
}

export async function talosconfig(call: Call<Options>): Promise<Outcome> {
  const output = outputOf(call.options);
  const source = await readSource(call.args[0]);
  const access = accessOfSource(source);
  const controlPlanes = controlPlanesOf(source);
  const isNew = call.options.role !== undefined || call.options.ttl !== undefined;
  const usable = isNew ? await issued(call, source) : await stored(call, source);
  const { context, roles, client } = usable.talosconfig;
  const notAfter = new Date(validityOf(client).notAfter);
  if (isNew)
    call.out.note(
      `Issued for ${roles.join(', ')} until ${notAfter.toISOString()}. Talos cannot revoke it before then.`,
    );

  const saved = call.options.merge
    ? await mergeTalosconfig(usable, output ?? talosconfigPath(call.env))
    : output && (await writeTalosconfig(usable, output));
  if (!saved)
    return { json: { cluster: access.cluster, context, roles, notAfter, talosconfig: usable.text }, raw: usable.text };
  const flags = [
    output && `--talosconfig ${shellWord(output)}`,
    !saved.current && `--context ${shellWord(saved.context)}`,
  ];
  return savedOutcome(
    access.cluster,
    saved,
    ['talosctl', ...flags, `--nodes ${controlPlanes[0]} version`].filter(Boolean).join(' '),
  );
}
