import { readClusterUid } from '../adapters/kubernetes/reads.js';
import { recordOf } from '../domain/bootstrap/record.js';
import { amendLedger, readLedger } from './bootstrap/ledger.js';
import { type ClusterInput, ledgerKey } from './bootstrap/situation.js';
import { withKubernetes } from './node/calls.js';
import { type Look, poll } from './runtime/poll.js';
import type { Step } from './runtime/step.js';

export const KUBECONFIG_IS_STORED = 'The kubeconfig is stored.';

/** Waits for the Kubernetes API, and records which cluster it is. Returns warnings. */
export function awaitKubernetes(step: Step, input: ClusterInput): Promise<string[]> {
  const { core, identity } = input;
  return poll(step, { budget: core.timeouts.cni }, async (): Promise<Look<string[]>> => {
    const uid = await withKubernetes(step, core, readClusterUid);
    if (!uid.ok) {
      const reason = `the Kubernetes API at ${identity.endpoint}: ${uid.reason}`;
      const next =
        'Check that the worker reaches that endpoint and that it leads to the control planes, then start again.';
      return {
        reason,
        timeout: (waited) => ({
          type: 'CniTimeout',
          message: `Waited ${waited} for ${reason}. ${KUBECONFIG_IS_STORED}`,
          next,
        }),
      };
    }
    const key = ledgerKey(input);
    await amendLedger(step, key, (record) =>
      record.state === 'confirmed' && !record.kubeSystemUid ? { ...record, kubeSystemUid: uid.value } : undefined,
    );
    const recorded = recordOf(await readLedger(step, key))?.kubeSystemUid ?? uid.value;
    if (recorded === uid.value) return { done: [] };
    return {
      done: [
        `This is not the cluster that the ledger records: its kube-system UID is ${uid.value}, not ${recorded}. It was replaced under the same secrets.`,
      ],
    };
  });
}
