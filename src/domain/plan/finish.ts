// The one way in which a run ends: its closing checks, the applied record, the schedules and the ingress.
import type { AppliedRecord } from '../applied.js';
import { labelChanges } from '../labels.js';
import { matchNodes } from '../readiness.js';
import { checkSpec } from '../spec/parse.js';
import type { Spec } from '../spec/schema.js';
import { controlPlanesOf, membersOf } from '../spec/views.js';
import type { NodePlan } from './plan.js';
import { type Gate, inOrder, type PlanStep, type RecordStep, stepNode, type StepOf } from './steps.js';
import { type Findings, pinnedConfig } from './survey.js';

const MOST_OBJECTS = 200;
/** What schedules go by, and no other step shows. */
export const UNATTENDED = ['backup', 'alerts', 'ingress'] as const;

export function appliedSpec(applied: AppliedRecord | undefined): Spec | undefined {
  const last = checkSpec(applied?.reached?.spec);
  return last.valid ? last.spec : undefined;
}

export function cniStep({ spec, cni }: Findings, changed = !cni?.applied): StepOf<'cni'> | undefined {
  const { manifestDigest: digest } = spec.cni;
  if (digest === undefined || !cni) return undefined;
  const objects = cni.objects.slice(0, MOST_OBJECTS);
  return { kind: 'cni', digest, objects, more: cni.objects.length - objects.length, changed };
}

export function labelsStep({ spec, applied, kubernetes }: Findings): StepOf<'labels'> | undefined {
  const declared = labelChanges(spec.nodes, appliedSpec(applied)?.nodes ?? []);
  const mislabelled = kubernetes.state === 'read' ? kubernetes.mislabelled : [];
  if (mislabelled.length === 0) return declared && { kind: 'labels', ...declared };
  return {
    kind: 'labels',
    nodes: [...new Set([...(declared?.changed ? declared.nodes : []), ...mislabelled])],
    changed: true,
  };
}

/** The Nodes that machines have left behind under an earlier hostname, or will once they have their new one. */
export function staleNodeSteps(findings: Findings): PlanStep[] {
  const { spec, plan, kubernetes } = findings;
  if (kubernetes.state !== 'read') return [];
  const left = matchNodes(membersOf(spec), kubernetes.nodes).undeclared.flatMap(({ name, leftBy, ready }) =>
    leftBy && !ready ? [{ name, node: leftBy }] : [],
  );
  const leaving = plan.nodes.flatMap((node) =>
    node.kubernetesName && getsAnotherName(findings, node) ? [{ name: node.kubernetesName, node }] : [],
  );
  return [...left, ...leaving].map(({ name, node }) => ({ kind: 'deleteNode', name, node: stepNode(node) }));
}

export function getsAnotherName(findings: Findings, { name, change, kubernetesName }: NodePlan): boolean {
  const hostname = change?.renames && pinnedConfig(findings, name)?.facts.hostname?.toLowerCase();
  return Boolean(hostname && kubernetesName && ![hostname, hostname.split('.')[0]].includes(kubernetesName));
}

export function recordStep({ spec, applied }: Findings, reached: boolean): RecordStep {
  const last = reached ? appliedSpec(applied) : undefined;
  const differs = (field: (typeof UNATTENDED)[number]): boolean =>
    JSON.stringify(last?.[field]) !== JSON.stringify(spec[field]) && !(field === 'ingress' && spec.ingress);
  return { kind: 'record', reached, changed: last ? UNATTENDED.filter(differs) : [] };
}

function ingressStep({ spec, applied }: Findings): PlanStep | undefined {
  const last = appliedSpec(applied);
  const published = (it: Spec): string => JSON.stringify([it.ingress, membersOf(it)]);
  const changed = !last || published(last) !== published(spec);
  return spec.ingress && { kind: 'ingress', hosts: spec.ingress.routes.map(({ host }) => host), changed };
}

/** A held node has no vote that is waited for, and `talosctl health` cannot leave a node out. */
export function gatesStep({ spec, held }: Findings, gates: Gate[], voters?: string[]): PlanStep {
  if (held.length === 0) return { kind: 'gates', gates, ...(voters && { voters }) };
  const present = (voters ?? controlPlanesOf(spec).map(({ name }) => name)).filter(
    (it) => !held.some(({ name }) => name === it),
  );
  return { kind: 'gates', gates: gates.map((it) => (it === 'health' ? 'staticPods' : it)), voters: present };
}

export interface Finish {
  /** `some` are the gates that can pass while a node is down. */
  gates: 'all' | 'some' | 'none';
  /** The control planes that have to vote, where that is not all. */
  voters?: string[] | undefined;
  /** What the run changes through the Kubernetes API. */
  cni?: PlanStep | undefined;
  inKubernetes?: readonly PlanStep[];
  record: RecordStep;
  /** Whether the schedules and the ingress follow the file. */
  publishes: boolean;
}

export function finish(
  findings: Findings,
  { gates, voters, cni, inKubernetes, record, publishes }: Finish,
): PlanStep[] {
  const { schedules } = findings;
  return inOrder(
    gates !== 'none' &&
      gatesStep(findings, gates === 'all' ? ['etcd', 'kubeconfig', 'kubernetes'] : ['etcd', 'kubeconfig'], voters),
    cni,
    gates === 'all' &&
      findings.spec.nodes.some(({ role }) => role === 'worker') && { kind: 'gates', gates: ['workers'] },
    // A pod may need a label to be scheduled, and a DaemonSet counts a stale Node, so these come before the CNI's gate.
    inKubernetes,
    gates === 'all' && gatesStep(findings, ['cni', 'health']),
    record,
    publishes && record.reached && schedules.length > 0 && { kind: 'schedules', changes: schedules },
    publishes && ingressStep(findings),
  );
}
