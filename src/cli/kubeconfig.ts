import { checkDraft } from '../cluster-file/spec-rules.js';
import { kubeconfigPaths, mergeKubeconfig, storedKubeconfig, writeKubeconfig } from '../credentials/kubeconfig.js';
import { shellWord } from '../domain/shell-word.js';
import { invalidSpec } from '../domain/spec/parse.js';
import { freshCredential } from './fresh-credential.js';
import type { Call } from './session/call.js';
import type { Outcome } from './session/outcome.js';
import { useStore } from './session/store.js';
import { readSource } from './session/target.js';
import { outputOf, savedOutcome, type SaveOptions } from './terminal/saved.js';

export async function kubeconfig(call: Call<SaveOptions>): Promise<Outcome> {
  const output = outputOf(call.options);
  const source = await readSource(call.args[0]);
  // The place in the store does not depend on the pins, so no lock file is needed.
  const check =
    source.kind === 'lock' ? ({ valid: true, spec: source.spec } as const) : checkDraft(source.file.content);
  if (!check.valid) throw invalidSpec(check.issues);
  const { cluster } = check.spec;
  const store = useStore(call);
  const stored = await freshCredential(
    call,
    source,
    'kubeconfig',
    () => storedKubeconfig(store, check.spec),
    (it) => it.kubeconfig.client,
  );

  const saved = call.options.merge
    ? await mergeKubeconfig(stored, output ? [output] : kubeconfigPaths(call.env))
    : output && (await writeKubeconfig(stored, output));
  if (!saved)
    return { json: { cluster, context: stored.kubeconfig.context, kubeconfig: stored.text }, raw: stored.text };
  const flags = [
    output && `--kubeconfig ${shellWord(output)}`,
    !saved.current && `--context ${shellWord(saved.context)}`,
  ];
  return savedOutcome(cluster, saved, ['kubectl', ...flags, 'get nodes'].filter(Boolean).join(' '));
}
