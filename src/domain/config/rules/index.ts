// The one list of rules over finished configs. `prepare`, `validate` and preflight all run it; a rule that lacks what
// it needs there, such as the machine, finds nothing. Talos's own rules are left to `talosctl validate`.
import { maskOf } from '../../diff/decrypted.js';
import { listOf } from '../../problems.js';
import { ARGUMENT_RULES } from './arguments.js';
import { CLUSTER_RULES } from './cluster.js';
import { CNI_RULES } from './cni.js';
import { CONTROL_PLANE_RULES } from './control-plane.js';
import { DECLARED_RULES } from './declared.js';
import { FILE_RULES } from './files.js';
import { FILTER_RULES } from './filters.js';
import { FIREWALL_RULES } from './firewall.js';
import { HOST_RULES } from './host.js';
import { IDENTITY_RULES } from './identity.js';
import { KUBELET_CONFIG_RULES } from './kubelet-config.js';
import { KUBELET_RULES } from './kubelet.js';
import { LINK_RULES } from './links.js';
import { MANIFEST_RULES } from './manifests.js';
import { MESH_RULES } from './mesh.js';
import { PLATFORM_RULES } from './platform.js';
import { POD_SECURITY_RULES } from './pod-security.js';
import { RANGE_RULES } from './ranges.js';
import { REGISTRY_RULES } from './registries.js';
import type { Fault, Rule, RuleCluster, RuleNode } from './rule.js';
import { STATIC_RULES } from './static.js';
import { TEMPLATE_RULES } from './templates.js';
import { VOLUME_RULES } from './volumes.js';

export const RULES: readonly Rule[] = [
  ...IDENTITY_RULES,
  ...RANGE_RULES,
  ...FILTER_RULES,
  ...LINK_RULES,
  ...STATIC_RULES,
  ...PLATFORM_RULES,
  ...FIREWALL_RULES,
  ...VOLUME_RULES,
  ...FILE_RULES,
  ...HOST_RULES,
  ...REGISTRY_RULES,
  ...MANIFEST_RULES,
  ...KUBELET_RULES,
  ...KUBELET_CONFIG_RULES,
  ...ARGUMENT_RULES,
  ...CONTROL_PLANE_RULES,
  ...POD_SECURITY_RULES,
  ...DECLARED_RULES,
  ...TEMPLATE_RULES,
  ...CNI_RULES,
  ...CLUSTER_RULES,
  ...MESH_RULES,
];

export interface Finding extends Fault {
  rule: Rule;
  node: RuleNode;
}

/** One patch can break a rule thousands of times, and a result is kept in workflow history. */
const MOST_FOR_A_RULE = 5;

export function findFaults(cluster: RuleCluster): Finding[] {
  const checks = RULES.map((rule) => ({ rule, check: rule.check(cluster) }));
  // A message about one node may quote another's config.
  const mask = maskOf(
    cluster.nodes.flatMap(({ settings }) => settings.decrypted),
    cluster.nodes.flatMap(({ name, address }) => [name, address]),
  );
  return cluster.nodes.flatMap((node) =>
    checks.flatMap(({ rule, check }) =>
      check(node)
        .toSorted((a, b) => Number(a.unsure ?? false) - Number(b.unsure ?? false))
        .slice(0, MOST_FOR_A_RULE)
        .map((fault) => ({ ...fault, what: mask(fault.what), remedy: mask(fault.remedy), rule, node })),
    ),
  );
}

/** What is said of a finding, once for all the nodes that it is true of. */
export interface Report {
  rule: string;
  nodes: RuleNode[];
  /** Completes "The config of <nodes> ...", with the field and the patch. */
  what: string;
  /** Whole sentences. */
  remedy: string;
}

export interface Judging {
  acknowledged: readonly string[] | undefined;
  /** Whether the node has this very config already, so that refusing it would protect nothing. */
  isUnchanged(node: RuleNode): boolean;
  /** Names the patch that set what is at fault. */
  patchOf?(finding: Finding): string | undefined;
}

function outcomeOf({ rule, node, unsure }: Finding, judging: Judging): 'refusals' | 'warnings' | undefined {
  if (rule.level === 'always') return 'refusals';
  const binding = !unsure && !judging.isUnchanged(node);
  if (rule.level === 'refuse' && binding) return 'refusals';
  if (judging.acknowledged?.includes(rule.name)) return undefined;
  return rule.level === 'confirm' && binding ? 'refusals' : 'warnings';
}

interface Group {
  first: Finding;
  outcome: 'refusals' | 'warnings';
  nodes: Set<RuleNode>;
  patches: Set<string>;
}

function reportOf({ first: { rule, what, field, remedy }, outcome, nodes, patches }: Group): Report {
  const origin = patches.size > 0 ? `set by ${listOf([...patches], 3)}` : undefined;
  const isWarning = outcome === 'warnings';
  // A warning names its patch last, so that preflight's, which knows no patch, is the start of it.
  const place = [field, !isWarning && origin].filter(Boolean).join(', ');
  const naming =
    isWarning || rule.level === 'confirm'
      ? `. If it is meant, write "acknowledge: [${rule.name}]".`
      : ` (rule ${rule.name}).`;
  return {
    rule: rule.name,
    nodes: [...nodes],
    what: place ? `${what} (${place})` : what,
    remedy: `${remedy}${naming}${isWarning && origin ? ` It is ${origin}.` : ''}`,
  };
}

export function judge(findings: readonly Finding[], judging: Judging): { refusals: Report[]; warnings: Report[] } {
  const groups = new Map<string, Group>();
  for (const finding of findings) {
    const outcome = outcomeOf(finding, judging);
    if (!outcome) continue;
    const key = JSON.stringify([outcome, finding.rule.name, finding.what, finding.field, finding.remedy]);
    const group = groups.get(key) ?? { first: finding, outcome, nodes: new Set(), patches: new Set() };
    groups.set(key, group);
    group.nodes.add(finding.node);
    const patch = judging.patchOf?.(finding);
    if (patch) group.patches.add(patch);
  }
  const reports = (outcome: Group['outcome']): Report[] =>
    [...groups.values()].filter((group) => group.outcome === outcome).map(reportOf);
  return { refusals: reports('refusals'), warnings: reports('warnings') };
}

export function sentenceOf({ nodes, what }: Report): string {
  return `The config of ${listOf(nodes.map(({ name }) => name).toSorted())} ${what}.`;
}

const MOST_WARNINGS = 50;

export function warningsOf(reports: readonly Report[]): string[] {
  const all = reports.map((report) => `${sentenceOf(report)} ${report.remedy}`).toSorted();
  const rest = all.length - MOST_WARNINGS;
  return [...all.slice(0, MOST_WARNINGS), ...(rest > 0 ? [`The configs draw ${rest} more warnings.`] : [])];
}

/** The warnings of a plan that `prepare` has not given already. */
export function newWarnings(planned: readonly string[], prepared: readonly string[]): string[] {
  return planned.filter((warning) => !prepared.some((it) => it.startsWith(warning)));
}
