// All that `prepare` checks of a file that needs no store, no network and none of the cluster's secrets.
import type { FileNode } from '../cluster-file/schema.js';
import { listOf, throwIfAny } from '../domain/problems.js';
import { throwawayBundle } from './bundle.js';
import { readCniInputs } from './cni.js';
import { checkTalosctl, contextOf, type PrepareRequest, renderChecked } from './draft.js';
import { InputReader } from './inputs.js';
import { NO_STORE } from './memory-store.js';
import { planMesh } from './mesh.js';
import { readNodeInputs } from './node-inputs.js';
import { PatchReader } from './patch-reader.js';

export interface Validated {
  cluster: string;
  /** The nodes whose configs were checked. */
  nodes: string[];
  warnings: string[];
  /** What only `prepare` can check, each with the reason. */
  unchecked: string[];
}

export /** Throws a ProblemError with all that is wrong. */
async function validate(request: Omit<PrepareRequest, 'store'>): Promise<Validated> {
  const context = contextOf({ ...request, store: NO_STORE });
  const { file, signal, warnings } = context;
  const { content } = file;
  await checkTalosctl(context);
  const hasSecrets = content.nodes.some(({ role, config }) => role === 'controlplane' && config !== undefined);
  const checkable = (node: FileNode): boolean => !node.configDigest && (node.config === undefined || hasSecrets);
  const reader = new InputReader(file, signal);
  const patches = await PatchReader.open(context, reader);
  const nodes = await readNodeInputs(context, patches, checkable);
  const cniInputs = await readCniInputs(context, patches);
  throwIfAny(reader.problems);

  const bundle = await throwawayBundle(context, nodes);
  const mesh = await planMesh(context, {});
  const cni = typeof content.cni === 'string' ? {} : content.cni;
  const remote = cni.manifestDigest
    ? 'it is in the store'
    : cni.chart && !cniInputs.localChart && 'its chart has to be downloaded';
  await renderChecked(context, { nodes, cni: remote ? undefined : cniInputs }, { bundle, mesh, past: {} });

  const skipped = content.nodes.filter((node) => !checkable(node)).map(({ name }) => name);
  const unchecked = [
    skipped.length > 0 && `the config of ${listOf(skipped)}, which needs the store or the cluster's secrets`,
    remote && `the CNI manifest, since ${remote}`,
    content.secrets !== undefined && 'the secrets bundle, which is not opened',
    content.talosconfig !== undefined && 'the talosconfig, which is not opened',
  ];
  return {
    cluster: file.access.cluster,
    nodes: nodes.map(({ node }) => node.name),
    warnings: [...warnings],
    unchecked: unchecked.filter((it): it is string => Boolean(it)),
  };
}
