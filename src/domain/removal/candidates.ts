// Which machines a command is about.
import type { AppliedMember, AppliedRecord } from '../applied.js';
import { recordOf } from '../bootstrap/record.js';
import { etcdEvidence } from '../machine.js';
import type { Survey } from '../plan/survey.js';
import { label, listOf, type Problem, ProblemError } from '../problems.js';
import { matchNodes } from '../readiness.js';
import { shellWord } from '../shell-word.js';
import type { Spec, SpecNode } from '../spec/schema.js';
import { membersOf, type NodeRef } from '../spec/views.js';
import { isReused, presenceOf } from './presence.js';
import { unlistedMembers } from './quorum.js';
import { asDeclared } from './record.js';
import { isNamed, type RemovalRequest, type RequestOf } from '../request.js';

/** What is known of a cluster's machines, from the surest source to the least. */
export interface Known extends Pick<Required<AppliedRecord>, 'members'> {
  departed: NonNullable<AppliedRecord['departed']>;
  replacing: string[];
  /** The ledger's control planes. A cluster that has no applied record has nothing else. */
  ledger: AppliedMember[];
  /** Kubernetes's Nodes that are none of the spec's, and the control planes of an unfinished first boot. */
  strays: AppliedMember[];
}

export interface Candidate {
  member: AppliedMember;
  /** It has left the cluster before, so it matters only if it has come back. */
  optional?: boolean;
}

function badInput(message: string, next: string): ProblemError {
  return new ProblemError({ type: 'InvalidSpec', message: `${message} Nothing was changed.`, next } satisfies Problem);
}

/** Each declared node, with what is on record of the machine at its address. */
export function declaredMembers(spec: Spec, { members }: Pick<Known, 'members'>): AppliedMember[] {
  const recorded = new Map(members.map((it) => [`${it.name} ${it.address}`, it]));
  return spec.nodes.map((node) => ({ ...recorded.get(`${node.name} ${node.address}`), ...asDeclared(spec, node) }));
}

/** Empty where an earlier run has erased the node. */
export function toRemove({ spec, node }: Pick<RequestOf<'remove'>, 'spec' | 'node'>, known: Known): Candidate[] {
  const declared = spec.nodes.find((it) => isNamed(it, node));
  const { members, departed, ledger, strays } = known;
  if (declared) {
    const former = departed.findLast(
      (it) => !it.erased && it.name === declared.name && it.address !== declared.address,
    );
    const other = former ? ` For the machine that had this name before, run: firstboot remove ${former.address}.` : '';
    throw badInput(
      `${label(declared)} is still declared.`,
      `Take it out of the file, then start again.${other} To keep the node and change its machine, run: firstboot replace ${shellWord(declared.name)}`,
    );
  }
  const undeclared = ({ name }: AppliedMember): boolean => !spec.nodes.some((it) => it.name === name);
  const named = (it: AppliedMember): boolean => isNamed(it, node);
  const before = departed.findLast(named);
  const isNew = ({ address }: AppliedMember): boolean => !before || before.erased || before.address !== address;
  const member = members.find(named) ?? [...strays, ...ledger].filter(isNew).find(named);
  if (member && !undeclared(member) && !before) {
    const next = `Run: firstboot replace ${shellWord(member.name)}`;
    throw badInput(`${label(member)} is still declared, at another address.`, next);
  }
  if (member) return [{ member }];
  if (before) return before.erased ? [] : [{ member: before, optional: true }];
  const others = [...new Set([...members, ...ledger, ...strays].filter(undeclared).map(({ name }) => name))];
  throw badInput(
    `${spec.cluster} has no node "${node}".`,
    others.length > 0
      ? `The members that the file does not declare are: ${listOf(others)}.`
      : 'The file declares every member that firstboot knows. Check the name with: firstboot verify',
  );
}

export function declaredNode({ spec, node }: Pick<RequestOf<'replace'>, 'spec' | 'node'>): SpecNode {
  const declared = spec.nodes.find(({ name }) => name === node);
  if (declared) return declared;
  const names = listOf(spec.nodes.map(({ name }) => name));
  throw badInput(`The file declares no node "${node}".`, `It has ${names}. For any other, run: firstboot remove`);
}

export function toReplace({ spec, node }: Pick<RequestOf<'replace'>, 'spec' | 'node'>, known: Known): Candidate {
  const own = asDeclared(spec, declaredNode({ spec, node }));
  const recorded = [...known.members, ...known.ledger].find(({ name }) => name === node);
  return { member: recorded?.address === own.address ? { ...own, ...recorded } : (recorded ?? own) };
}

/** Every machine that may hold a part of the cluster, once for each address. */
export function toDestroy(spec: Spec, known: Known): Candidate[] {
  const all: Candidate[] = [
    ...[...declaredMembers(spec, known), ...known.members, ...known.ledger].map((member) => ({ member })),
    ...[...known.departed.filter((it) => !it.erased), ...known.strays].map((member) => ({ member, optional: true })),
  ];
  const seen = new Set<string>();
  return all.filter(({ member: { address } }) => !seen.has(address) && seen.add(address));
}

export function knownMachines({
  spec,
  ledger,
  applied,
  kubernetes,
}: Pick<Survey, 'spec' | 'ledger' | 'applied' | 'kubernetes'>): Known {
  const { members = [], departed = [], replacing = [], installing = [] } = applied ?? {};
  const { undeclared } = matchNodes(membersOf(spec), kubernetes.state === 'read' ? kubernetes.nodes : []);
  const strays = undeclared.flatMap(({ name, addresses: [address], controlPlane, leftBy }): AppliedMember[] =>
    address && !leftBy ? [{ name, address, role: controlPlane ? 'controlplane' : 'worker', kubernetesName: name }] : [],
  );
  const controlPlanes = recordOf(ledger)?.controlPlanes ?? [];
  return {
    members,
    departed,
    replacing,
    strays: [...strays, ...installing],
    ledger: controlPlanes.map((it) => ({ ...it, role: 'controlplane' })),
  };
}

/** The machines that a request is about. A member of etcd that is in no file and no record is among them. */
export function candidatesFor(request: RemovalRequest, known: Known, machines: Survey['machines']): Candidate[] {
  const { spec } = request;
  const unlisted = (nodes: readonly AppliedMember[]): AppliedMember[] => {
    const controlPlanes = nodes.filter(({ role }) => role === 'controlplane');
    return unlistedMembers(
      controlPlanes.map((it) => etcdEvidence(it, machines.get(it.address))),
      controlPlanes,
    );
  };
  if (request.command === 'destroy') {
    const all = toDestroy(spec, known);
    return [...all, ...unlisted(all.map(({ member }) => member)).map((member) => ({ member }))];
  }
  if (request.command === 'remove') {
    const recorded = [known.members, known.departed, known.ledger, known.strays].flat();
    const more = recorded.some((it) => isNamed(it, request.node)) ? [] : unlisted(declaredMembers(spec, known));
    return toRemove(request, { ...known, strays: [...known.strays, ...more] });
  }
  const [node, candidate] = [declaredNode(request), toReplace(request, known)];
  if (!known.replacing.includes(node.name) || candidate.member.address !== node.address) return [candidate];
  // An earlier run has taken the old machine out, so the one that is here now is the new one.
  const presence = presenceOf(asDeclared(spec, node), machines);
  const installed = known.members.some(({ name }) => name === node.name);
  return (presence.state === 'running' ? isReused(node, presence) : !installed) ? [] : [candidate];
}

/** The nodes that stay: the declared ones, and each other member that has not been removed yet. */
export function stayingMembers(
  request: RemovalRequest,
  known: Known,
  leaving: readonly Candidate[],
  machines: Survey['machines'],
): AppliedMember[] {
  if (request.command === 'destroy') return [];
  const runs = ({ address }: NodeRef): boolean => machines.get(address)?.state === 'running';
  // A node that has yet to move to its new address votes from its old one.
  const declared = declaredMembers(request.spec, known).map((it) =>
    runs(it) ? it : ([...known.members, ...known.ledger].find((was) => was.name === it.name && runs(was)) ?? it),
  );
  const names = new Set(declared.map(({ name }) => name));
  const taken = new Set([...declared, ...leaving.map(({ member }) => member)].map(({ address }) => address));
  const undeclared = [...known.members, ...known.ledger].filter(
    ({ name, address }) => !names.has(name) && !taken.has(address) && taken.add(address),
  );
  return [...declared.filter(({ name }) => request.command !== 'replace' || name !== request.node), ...undeclared];
}
