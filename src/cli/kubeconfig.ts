import { validityOf } from '../adapters/credentials/certificates.js';
import { checkDraft } from '../cluster-file/spec-rules.js';
import { issueKubeconfig } from '../credentials/issue.js';
import {
  kubeconfigPaths,
  mergeKubeconfig,
  storedKubeconfig,
  type StoredKubeconfig,
  writeKubeconfig,
} from '../credentials/kubeconfig.js';
import { shellWord } from '../domain/shell-word.js';
import { invalidSpec } from '../domain/spec/parse.js';
import { freshCredential, issueRequest } from './fresh-credential.js';
import { type Call, UsageError } from './session/call.js';
import type { Outcome } from './session/outcome.js';
import { useStore } from './session/store.js';
import { accessOfSource, readSource, type Source } from './session/target.js';
import { outputOf, savedOutcome, type SaveOptions } from './terminal/saved.js';

interface Options extends SaveOptions {
  user?: string;
  group?: string[];
  ttl?: string;
}

async function issued(call: Call<Options>, source: Source): Promise<StoredKubeconfig> {
  const { user, group: groups = [] } = call.options;
  if (user === undefined)
    throw new UsageError(
      '--group and --ttl need --user.',
      'For example: firstboot kubeconfig --user oncall --group viewers',
    );
  const made = await issueKubeconfig({ ...(await issueRequest(call, source)), user, groups });
  const until = new Date(validityOf(made.kubeconfig.client).notAfter).toISOString();
  call.out.note(`Issued until ${until}. It may do what RBAC grants it, and Kubernetes cannot revoke it before then.`);
  return made;
}

function stored(call: Call<Options>, source: Source): Promise<StoredKubeconfig> {
  // The place in the store does not depend on the pins, so no lock file is needed.
  const check =
    source.kind === 'lock' ? ({ valid: true, spec: source.spec } as const) : checkDraft(source.file.content);
  if (!check.valid) throw invalidSpec(check.issues);
  const store = useStore(call);
  return freshCredential(
    call,
    source,
    'kubeconfig',
    () => storedKubeconfig(store, check.spec),
    (it) => it.kubeconfig.client,
  );
}

export async function kubeconfig(call: Call<Options>): Promise<Outcome> {
  const output = outputOf(call.options);
  const source = await readSource(call.args[0]);
  const { cluster } = accessOfSource(source);
  const { user, group, ttl } = call.options;
  const usable = await ((user ?? group ?? ttl) === undefined ? stored : issued)(call, source);
  const saved = call.options.merge
    ? await mergeKubeconfig(usable, output ? [output] : kubeconfigPaths(call.env))
    : output && (await writeKubeconfig(usable, output));
  if (!saved)
    return { json: { cluster, context: usable.kubeconfig.context, kubeconfig: usable.text }, raw: usable.text };
  const flags = [
    output && `--kubeconfig ${shellWord(output)}`,
    !saved.current && `--context ${shellWord(saved.context)}`,
  ];
  return savedOutcome(cluster, saved, ['kubectl', ...flags, 'get nodes'].filter(Boolean).join(' '));
}
