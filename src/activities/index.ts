import type { Watch } from '../domain/status.js';
import { applyCni } from './apply-cni.js';
import { applyConfig } from './apply-config.js';
import { applySteps } from './apply/steps.js';
import { awaitCni } from './await-cni.js';
import { awaitConvergence } from './await-convergence.js';
import { awaitEtcd } from './await-etcd.js';
import { awaitKubernetes } from './await-kubernetes.js';
import { backupSteps } from './backup/steps.js';
import { bootstrapOnce } from './bootstrap/bootstrap-once.js';
import { retire } from './bootstrap/retire.js';
import { checkHealth } from './check-health.js';
import { diffNodes } from './diff/diff-nodes.js';
import { reporting } from './health/node-report.js';
import { ingressSteps } from './ingress/steps.js';
import { installNode } from './install-node.js';
import { preflight } from './preflight/preflight.js';
import { restoreSteps } from './restore/steps.js';
import { removalSteps } from './removal/steps.js';
import { rollSteps } from './roll/steps.js';
import { setLabels } from './set-labels.js';
import { storeKubeconfig } from './store-kubeconfig.js';
import { asActivity } from './runtime/as-activity.js';
import type { Ports, Step } from './runtime/step.js';
import { upgradeSteps } from './upgrade/steps.js';
import { verifySteps } from './verify/steps.js';
import { writeAudit } from './write-audit.js';

/** The names are activity types in stored histories, so none may change. */
const steps = {
  preflight,
  applyConfig,
  awaitConvergence: reporting(awaitConvergence),
  installNode: reporting(installNode),
  bootstrapOnce: reporting(bootstrapOnce),
  awaitEtcd: reporting(awaitEtcd),
  storeKubeconfig,
  awaitKubernetes: reporting(awaitKubernetes),
  applyCni,
  setLabels,
  awaitCni: reporting(awaitCni),
  checkHealth: reporting(checkHealth),
  retire,
  writeAudit,
  diffNodes,
  ...applySteps,
  ...backupSteps,
  ...restoreSteps,
  ...verifySteps,
  ...rollSteps,
  ...upgradeSteps,
  ...removalSteps,
  ...ingressSteps,
};

type Steps = typeof steps;

export type StepName = keyof Steps;
export type StepInput<Name extends StepName> = Parameters<Steps[Name]>[1];
export type StepOutput<Name extends StepName> = Awaited<ReturnType<Steps[Name]>>;

export interface LocalActivities {
  canSetSearchAttributes(): Promise<boolean>;
}

type AnyStep = (step: Step, input: never) => Promise<unknown>;

export function createActivities(
  ports: Ports,
): LocalActivities & Record<string, (input: never, watch?: Watch) => Promise<unknown>> {
  const entries = Object.entries<AnyStep>(steps).map(([name, work]) => [name, asActivity(ports, work)] as const);
  return { ...Object.fromEntries(entries), canSetSearchAttributes: () => ports.runs.canSetSearchAttributes() };
}
