import { MIB, readText } from '../cluster-file/text.js';
import { putSecret, type Slot, slotFor } from '../credentials/put.js';
import { shellWord } from '../domain/shell-word.js';
import { type Call, UsageError } from './session/call.js';
import type { Outcome } from './session/outcome.js';
import { useStore } from './session/store.js';
import { readSource } from './session/target.js';

/** Where each field comes from. No word is quoted in a refusal, since it may be the secret itself. */
function sourcesOf({ key, fieldNames }: Slot, words: readonly string[]): [name: string, source: string][] {
  const sources = fieldNames.flatMap((name): [string, string][] => {
    const source = words.find((word) => word.startsWith(`${name}=`))?.slice(name.length + 1) ?? '';
    return /^(-$|@.)/.test(source) ? [[name, source]] : [];
  });
  if (sources.length === fieldNames.length && words.length === fieldNames.length) return sources;
  throw new UsageError(
    `${key} takes ${fieldNames.join(' and ')}, from a file or standard input and never from the command line.`,
    `Run: firstboot put ${shellWord(key)} ${fieldNames.map((name) => `${name}=@<file>`).join(' ')}`,
  );
}

/** All of a pipe, or one line from a terminal. */
async function readInput(call: Call, name: string): Promise<string> {
  const { stdin } = process;
  if (stdin.isTTY && name !== 'url') throw new UsageError(`The ${name} cannot be typed.`, `Give ${name}=@<file>.`);
  if (stdin.isTTY) call.out.note('Paste the URL, then press Enter.');
  let bytes = Buffer.alloc(0);
  for await (const chunk of stdin as AsyncIterable<Buffer>) {
    bytes = Buffer.concat([bytes, chunk]);
    if (bytes.length > MIB) throw new UsageError('The input is past the limit of 1 MiB.', 'Nothing was stored.');
    if (stdin.isTTY) break;
  }
  return new TextDecoder().decode(bytes);
}

export async function put(call: Call<{ file?: string }>): Promise<Outcome> {
  const [key = '', ...words] = call.args;
  const source = await readSource(call.options.file);
  const access = source.kind === 'lock' ? source.spec : { ...source.file.content, ...source.file.access };
  const slot = slotFor(access, key);
  const fields: Record<string, string> = {};
  // One PEM stream can hold both the chain and the key.
  let input: string | undefined;
  for (const [name, from] of sourcesOf(slot, words)) {
    const read = from === '-' ? { text: (input ??= await readInput(call, name)) } : await readText(from.slice(1), MIB);
    if ('why' in read) throw new UsageError(`The file given as ${name} ${read.why}.`, 'Nothing was stored.');
    fields[name] = read.text.trim();
  }
  const store = useStore(call);
  const { version, changed } = await putSecret(store, access, slot, fields);
  const next = 'url' in fields ? 'The next verify uses it.' : 'Publish it with: firstboot ingress';
  return {
    json: { cluster: access.cluster, key, version, changed },
    lines: [`${key} ${changed ? 'is now' : 'was already'} in ${store.location}, as version ${version}. ${next}`],
  };
}
