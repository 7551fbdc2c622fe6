// `rotate`, and `rotate --adopt`.
import { basename } from 'node:path';
import { parseTalosconfig } from '../adapters/credentials/talosconfig.js';
import { ensureTalosctl } from '../adapters/programs/talosctl.js';
import { lockPathOf, writeSpecFile } from '../cluster-file/lock.js';
import { isRendered } from '../cluster-file/schema.js';
import { reissueStored } from '../credentials/issue.js';
import { readOwnFile, writeOwnFile } from '../credentials/own-file.js';
import { at } from '../domain/config/tree.js';
import type { AnyPlan } from '../domain/plan/plan.js';
import { isChange, type PlanStep } from '../domain/plan/steps.js';
import { parseRequest } from '../domain/request.js';
import { titlesOf } from '../domain/rotation/describe.js';
import type { Spec } from '../domain/spec/schema.js';
import { planAdoption, storeAdoption } from '../prepare/rotation/adopt.js';
import { commitRotation } from '../prepare/rotation/commit.js';
import { draftRotation, readBundleText } from '../prepare/rotation/draft.js';
import { changeCluster } from './runs/change.js';
import { withTemporal } from './runs/temporal.js';
import { type Call, UsageError } from './session/call.js';
import { agreesTo, checkConfirmation, wrongName } from './session/confirm.js';
import type { Outcome } from './session/outcome.js';
import { useStore, withPrograms } from './session/store.js';
import { readSource, type Source, specOfSource } from './session/target.js';
import { applyOutcome } from './terminal/result-view.js';
import { paint, warningLines } from './terminal/text.js';

interface Options {
  only?: string;
  adopt?: string;
  output?: string;
  confirm?: string;
  ignoreWindow?: boolean;
}

/** Writes the new pins where the old ones were read from, and the bundle where that is asked for. */
async function handOver(call: Call<Options>, source: Source, spec: Spec): Promise<void> {
  const path = source.kind === 'lock' ? source.path : lockPathOf(source.path);
  await writeSpecFile(path, spec);
  call.out.note(`The store has the new keys, and ${basename(path)} their pins.`);
  const { output } = call.options;
  if (output !== undefined)
    await writeOwnFile(await readOwnFile(output), (await readBundleText(useStore(call), spec)) ?? '');
}

function whatIsLeft({ options }: Call<Options>, source: Source): string[] {
  const content = source.kind === 'cluster' ? source.file.content : undefined;
  const bundle =
    options.output ??
    'the new bundle, which this prints: firstboot config <control plane> --secrets | talosctl gen secrets --from-controlplane-config /dev/stdin -o -';
  return [
    'Commit the lock file. Get new credentials with: firstboot talosconfig, and: firstboot kubeconfig',
    'Each export of the store is stale now. Make a new one with: firstboot store export',
    ...(content?.secrets || content?.talosconfig
      ? [`Take the lines secrets and talosconfig out of ${source.path}: their files have the old keys.`]
      : []),
    ...(content?.nodes.every(isRendered)
      ? []
      : [`Before the tool that renders your configs runs again, give it ${bundle}`]),
  ];
}

async function adopt(call: Call<Options>, source: Source, spec: Spec, path: string): Promise<Outcome> {
  const [store, { out, options, signal }] = [useStore(call), call];
  const given = parseTalosconfig((await readOwnFile(path)).text);
  if (typeof given === 'string')
    throw new UsageError(
      `${path} ${given}. Nothing was stored.`,
      'Name the talosconfig that talosctl rotate-ca wrote.',
    );
  const adoption = await planAdoption(store, spec, given.credentials, signal);
  const { replaces } = adoption.change;
  out.warn(...adoption.warnings);
  out.note(
    replaces.length > 0
      ? `${spec.cluster} runs with other keys than the store has: ${titlesOf(replaces)}.`
      : `${spec.cluster} runs with the keys of its pins.`,
  );
  const asked = { cluster: spec.cluster, command: 'rotate' } as const;
  if (options.confirm === undefined && !(await agreesTo(call, asked))) throw wrongName(asked);
  const next = await storeAdoption(store, spec, adoption);
  await reissueStored(store, next);
  await handOver(call, source, next);
  // With nothing to change, this only checks the cluster and records the pins as applied.
  const { code, lines, json } = await withTemporal(call, { worker: 'none' }, (temporal) =>
    applyOutcome(
      changeCluster(call, temporal, 'applyCluster', next, {
        spec: next,
        yes: options.confirm !== undefined,
        check: refuseChanges,
      }),
    ),
  );
  return {
    code,
    json: { cluster: spec.cluster, adopted: replaces, result: json },
    lines: [...lines, ...whatIsLeft(call, source)],
  };
}

function refuseChanges({ steps, nodes }: AnyPlan): void {
  const cosmetic = (step: PlanStep): boolean =>
    step.kind === 'update' &&
    !step.reboot &&
    nodes.some(({ name, change }) => name === step.node.name && change?.kind === 'cosmetic');
  if (steps.every((it) => !isChange(it) || cosmetic(it))) return;
  throw new UsageError(
    'The store has the new keys. The cluster also differs from its spec in other ways, which were left.',
    'Run: firstboot up',
  );
}

export async function rotate(call: Call<Options>): Promise<Outcome> {
  const { confirm, ignoreWindow, adopt: talosconfig, only: part } = call.options;
  const source = await readSource(call.args[0]);
  if (source.kind === 'lock' && source.saved)
    throw new UsageError(`${source.path} is a saved plan.`, 'Name the cluster.yaml or its lock file.');
  const spec = await specOfSource(call, source, { takesTurns: talosconfig === undefined });
  const input = parseRequest('rotate', { spec, confirm: spec.cluster, only: part });
  checkConfirmation(call, { cluster: spec.cluster, confirm });
  if (talosconfig !== undefined) return adopt(call, source, spec, talosconfig);

  const store = useStore(call);
  const talosctl = await ensureTalosctl(undefined, call.env);
  const rotation = await withPrograms(call, () =>
    draftRotation(store, spec, { only: input.only, talosctl, signal: call.signal }),
  );
  // An open rotation is taken up without its option.
  const request = { ...input, only: input.only ?? rotation.only };
  const result = await withTemporal(call, { worker: 'none' }, (temporal) =>
    changeCluster(call, temporal, 'rotateSecrets', request, {
      spec,
      yes: confirm !== undefined,
      ignoreWindow,
      means: (theirs) => at(theirs, 'only') === request.only,
      commit: async () => handOver(call, source, await commitRotation(store, spec, rotation.id)),
    }),
  );
  const done = `Replaced ${titlesOf(result.replaced)}. The nodes refuse what the old CAs have signed.`;
  return { json: result, lines: [...warningLines(result.warnings), paint('green', done), ...whatIsLeft(call, source)] };
}
