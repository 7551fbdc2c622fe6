// Renders a converted file as `prepare` would, with no store.
import { readClusterText } from '../../cluster-file/read.js';
import { type Problem, ProblemError } from '../../domain/problems.js';
import { planBundle } from '../../prepare/bundle.js';
import { checkRules } from '../../prepare/config-rules.js';
import { checkTalosctl, contextOf } from '../../prepare/draft.js';
import { InputReader } from '../../prepare/inputs.js';
import { readNodeInputs } from '../../prepare/node-inputs.js';
import { PatchReader } from '../../prepare/patch-reader.js';
import { renderConfigs } from '../../prepare/render.js';
import { NO_STORE } from '../../prepare/memory-store.js';
import type { Patch } from './setup.js';
import type { Written } from './write.js';

export interface Trial {
  /** By node. One that could not be rendered is missing. */
  configs: Map<string, unknown[]>;
  /** The patches that firstboot or talosctl refused, each with the reason. */
  refused: Map<Patch, string>;
  /** All that `prepare` would refuse. */
  problems: readonly Problem[];
}

export async function tryOut(path: string, { text, places }: Written, talosctl: string): Promise<Trial> {
  const trial: Trial = { configs: new Map(), refused: new Map(), problems: [] };
  const read = await readClusterText(text, path).catch((error: unknown) => {
    if (error instanceof ProblemError) return error;
    throw error;
  });
  if (read instanceof ProblemError) return { ...trial, problems: read.problems };
  const file: typeof read = {
    ...read,
    problemAt(issue, type) {
      for (const patch of places.get(JSON.stringify(issue.path)) ?? []) trial.refused.set(patch, issue.message);
      return read.problemAt(issue, type);
    },
  };
  const context = contextOf({ file, store: NO_STORE, talosctl });
  await checkTalosctl(context);
  const reader = new InputReader(file, undefined);
  const nodes = await readNodeInputs(context, await PatchReader.open(context, reader));
  const secrets = await reader.file(['secrets'], file.content.secrets);
  if (reader.problems.length > 0) return { ...trial, problems: reader.problems };
  const { bundle } = await planBundle(context, secrets, nodes);
  const { configs, problems } = await renderConfigs(context, nodes, { bundle, mesh: undefined, past: {} });
  return {
    ...trial,
    configs: new Map(configs.map(({ inputs, documents }) => [inputs.node.name, documents])),
    problems: [...problems, ...(await checkRules(context, configs, { bundle, lock: undefined }))],
  };
}
