import { caFingerprint } from '../../adapters/credentials/certificates.js';
import type { TalosCredentials } from '../../adapters/talos/port.js';
import { type Decision, decideBootstrap, type Situation } from '../../domain/bootstrap/decision.js';
import { distinctNodes, recordOf } from '../../domain/bootstrap/record.js';
import { toMs } from '../../domain/duration.js';
import type { ControlPlaneEvidence } from '../../domain/etcd.js';
import type { ClusterIdentity } from '../../domain/plan.js';
import { ProblemError } from '../../domain/problems.js';
import type { Core } from '../../domain/spec/views.js';
import { findKubeconfig } from '../store/secrets.js';
import type { Step } from '../runtime/step.js';
import { gatherEvidence } from './evidence.js';
import { type LedgerKey, readLedger } from './ledger.js';

export interface ClusterInput {
  core: Core;
  identity: ClusterIdentity;
}

export function ledgerKey({ core, identity }: ClusterInput): LedgerKey {
  return { cluster: core.cluster, idHash: identity.idHash };
}

/** A key that holds anything but another cluster's kubeconfig may be this cluster's. */
export async function isKubeconfigStored(step: Step, { core, identity }: ClusterInput): Promise<boolean> {
  try {
    const stored = await findKubeconfig(step, core);
    return stored !== undefined && caFingerprint(stored.kubeconfig.ca) === identity.kubernetesCaFingerprint;
  } catch (error) {
    if (error instanceof ProblemError && ['KubeconfigInvalid', 'SecretMissing'].includes(error.type)) return true;
    throw error;
  }
}

export function isListed(address: string, evidence: readonly ControlPlaneEvidence[]): boolean {
  return evidence.some(
    (it) => it.state === 'member' && (it.members?.some(({ peerAddresses }) => peerAddresses.includes(address)) ?? true),
  );
}

/** A control plane that has left both the spec and a running etcd is no longer ours, whoever has its address now. */
function withoutDeparted(core: Core, evidence: ControlPlaneEvidence[]): ControlPlaneEvidence[] {
  if (!evidence.some(({ state }) => state === 'member')) return evidence;
  const declared = new Set(core.controlPlanes.map(({ address }) => address));
  return evidence.filter(
    ({ address, state }) =>
      declared.has(address) || state === 'member' || state === 'data' || isListed(address, evidence),
  );
}

export interface Assessment {
  situation: Situation;
  decision: Decision;
}

export interface Assessing {
  credentials: TalosCredentials;
  forecast?: boolean;
  /** Addresses of declared control planes that are known to be in maintenance mode, at some other address. */
  inMaintenance?: ReadonlySet<string>;
}

/**
 * Reads the store, then the machines, and decides. In that order, whatever another run does after the read changes the
 * record's version, so a write that rests on this assessment fails its compare-and-set.
 */
export async function assess(
  step: Step,
  input: ClusterInput,
  { credentials, forecast, inMaintenance }: Assessing,
): Promise<Assessment> {
  const { core } = input;
  // The kubeconfig is stored after the record, so it is read before it.
  const kubeconfigStored = await isKubeconfigStored(step, input);
  const ledger = await readLedger(step, ledgerKey(input));
  const asked =
    ledger.state === 'conflict' ? [] : distinctNodes(core.controlPlanes, recordOf(ledger)?.controlPlanes ?? []);
  const evidence = await gatherEvidence(
    step,
    core,
    credentials,
    asked.filter(({ address }) => !inMaintenance?.has(address)),
  );
  const known = asked
    .filter(({ address }) => inMaintenance?.has(address))
    .map((node) => ({ ...node, state: 'maintenance' as const }));
  const situation: Situation = {
    ledger,
    controlPlanes: withoutDeparted(core, [...evidence, ...known]),
    target: core.controlPlanes.find(({ name }) => name === core.bootstrapNode) ?? {
      name: core.bootstrapNode,
      address: '',
    },
    kubeconfigStored,
    now: step.now(),
    resendMs: toMs(core.timeouts.bootstrapResend),
    forecast,
  };
  const decision = decideBootstrap(situation);
  if (decision.action !== 'refuse') return { situation, decision };
  // A refusal writes nothing, so it has no compare-and-set to show that another run has moved on meanwhile.
  const stale = JSON.stringify(await readLedger(step, ledgerKey(input))) !== JSON.stringify(ledger);
  return stale ? assess(step, input, { credentials, forecast }) : { situation, decision };
}
