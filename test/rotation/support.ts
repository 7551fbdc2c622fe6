import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { execa } from 'execa';
import { parseAllDocuments } from 'yaml';
import { parseKubeconfig } from '../../src/adapters/credentials/kubeconfig.js';
import { parseTalosconfig } from '../../src/adapters/credentials/talosconfig.js';
import { connectKubernetes } from '../../src/adapters/kubernetes/api.js';
import { readRotation } from '../../src/adapters/store/rotation.js';
import { createTalos } from '../../src/adapters/talos/talos.js';
import { parseSpec } from '../../src/domain/spec/parse.js';
import { commitRotation } from '../../src/prepare/rotation/commit.js';
import { draftRotation } from '../../src/prepare/rotation/draft.js';
import type { Lab } from '../support/lab.js';

const talos = createTalos();

/** What an operator's command does before the run. The lab has the new pins afterwards. */
export async function storeNewKeys(it: Lab, only?: 'talos' | 'kubernetes'): Promise<void> {
  const [{ store }, spec] = [it.service, parseSpec(it.spec)];
  it.spec.nodes = (await commitRotation(store, spec, (await draftRotation(store, spec, { only })).id)).nodes;
}

export const startRotation = (it: Lab, more: object = {}) =>
  it.service.start('rotateSecrets', { spec: it.spec, confirm: it.name, ...more }, it.id);

export async function rotate(it: Lab, only?: 'talos' | 'kubernetes') {
  await storeNewKeys(it, only);
  return (await startRotation(it, { only })).result();
}

/** Leaves the talosconfigs from before and after in the folder, as `old` and `talosconfig`. */
export function rotateWithTalosctl({ spec, configs }: Lab, folder: string) {
  const [controlPlanes = [], workers = []] = ['controlplane', 'worker'].map((role) =>
    spec.nodes.flatMap((node) => (node.role === role ? node.address : [])),
  );
  writeFileSync(join(folder, 'old'), configs.talosconfig);
  const target = ['--talosconfig', 'old', '-e', controlPlanes.join(), '-n', controlPlanes[0]!];
  const nodes = ['--control-plane-nodes', controlPlanes.join(), '--worker-nodes', workers.join()];
  return execa('talosctl', ['rotate-ca', '--dry-run=false', ...target, ...nodes], {
    cwd: folder,
    env: { HOME: folder },
  });
}

export const rotationOf = (it: Lab) => readRotation(it.service.store, parseSpec(it.spec));

export async function storedLogins(it: Lab): Promise<{ talosconfig: string; kubeconfig: string }> {
  return {
    talosconfig: (await it.get('talosconfig')).talosconfig,
    kubeconfig: (await it.get('kubeconfig')).kubeconfig,
  };
}

/** Each machine and API server that is up, and that these credentials do not work with. */
export async function refusals(addresses: string[], { talosconfig, kubeconfig }): Promise<string[]> {
  const { credentials } = parseTalosconfig(talosconfig);
  const found = await Promise.all(
    addresses.map(async (address) => {
      const target = { address, credentials, timeoutMs: 5000, lane: 'test' };
      const [node, api] = [
        await talos.read(target, ['version']),
        connectKubernetes({ ...parseKubeconfig(kubeconfig), server: `https://${address}:6443` }, target),
      ];
      const answer = await api.request('/version').finally(() => api.close());
      return [
        ...(!node.ok && ['unknown-authority', 'client-rejected'].includes(node.kind) ? [`Talos at ${address}`] : []),
        ...(!answer.ok && (answer.status === 401 || /CERT|SIGNATURE/.test(answer.reason))
          ? [`Kubernetes at ${address}`]
          : []),
      ];
    }),
  );
  return found.flat();
}

/** Calls every node with the stored credentials until it is stopped. One that was replaced during a call does not count. */
export function keepCalling(it: Lab): () => Promise<{ rounds: number; refused: string[] }> {
  const seen = { rounds: 0, refused: [] as string[] };
  const stop = new AbortController();
  const calling = (async () => {
    for (; !stop.signal.aborted; seen.rounds += 1) {
      // The store may be down, or gone with its test.
      const read = () => storedLogins(it).catch(() => undefined);
      const logins = await read();
      const found = logins
        ? await refusals(
            it.spec.nodes.map(({ address }) => address),
            logins,
          )
        : [];
      if (JSON.stringify(await read()) === JSON.stringify(logins)) seen.refused.push(...found);
      await sleep(400);
    }
  })();
  return async () => (stop.abort(), await calling, seen);
}

export function liveConfig(it: Lab, name: string) {
  return parseAllDocuments(it.machine(name).config!).map((document) => document.toJS());
}

export function tokenSecrets(it: Lab): string[] {
  return it.sim
    .kubernetes()
    .objects.all('Secret')
    .flatMap(({ name }) => (name.startsWith('bootstrap-token-') ? name : []));
}
