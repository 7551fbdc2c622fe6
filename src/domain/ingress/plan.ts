// Which routes can be published now, and to which nodes.
import { hostAndPort } from '../address.js';
import { listOf } from '../problems.js';
import { type KubernetesNode, matchNodes } from '../readiness.js';
import type { Ingress, IngressRoute } from '../spec/ingress.js';
import type { Spec } from '../spec/schema.js';
import { type Member, memberOf, type ClusterAccess, accessOf } from '../spec/views.js';
import { MOST_UPSTREAMS_SHOWN, type RouteResult } from './result.js';

export type IngressNode = Member & { meshAddress?: string | undefined };

/** The part of a spec that ingress needs. */
export type IngressAccess = ClusterAccess & Pick<Spec, 'kubeconfig'> & { ingress: Ingress; nodes: IngressNode[] };

/** PEM, for Caddy alone: it never leaves the activity. */
export interface Certificate {
  chain: string;
  key: string;
  fingerprint: string;
  notAfter: number;
}

export interface Published {
  route: IngressRoute;
  upstreams: string[];
  certificate?: Certificate | undefined;
}

export type PlannedRoute = Published | { route: IngressRoute; withheld: string };

export function ingressAccessOf(spec: Spec, ingress: Ingress): IngressAccess {
  const nodes = spec.nodes.map((node) => ({ ...memberOf(spec, node), meshAddress: node.mesh?.address }));
  return { ...accessOf(spec), kubeconfig: spec.kubeconfig, ingress, nodes };
}

/** In a policy `*` is a glob, so a wildcard's key has `_` in its place. */
export function certificateKeyOf(route: IngressRoute): string {
  return route.certificateKey ?? `tls/${route.host.replace('*', '_')}`;
}

export function candidatesOf<Node extends Pick<Member, 'name' | 'role'>>(
  route: IngressRoute,
  nodes: readonly Node[],
): Node[] {
  const names = route.nodes && new Set(route.nodes);
  return nodes.filter(({ name, role }) => (route.role ?? role) === role && (names?.has(name) ?? true));
}

/** `certificates` holds, by host, each custom route's certificate or the reason why it has none. */
export function planRoutes(
  { ingress, nodes }: Pick<IngressAccess, 'ingress' | 'nodes'>,
  live: readonly KubernetesNode[],
  certificates: ReadonlyMap<string, Certificate | string>,
): PlannedRoute[] {
  const ready = new Set(
    matchNodes(nodes, live).declared.flatMap(({ member, node }) => (node?.ready ? member.name : [])),
  );
  return ingress.routes.map((route) => {
    const certificate = certificates.get(route.host);
    if (typeof certificate === 'string') return { route, withheld: certificate };
    const candidates = candidatesOf(route, nodes);
    const addresses = candidates.flatMap((node) =>
      ready.has(node.name) ? ((route.mesh ? node.meshAddress : node.address) ?? []) : [],
    );
    if (addresses.length === 0)
      return { route, withheld: `none of its nodes is Ready (${listOf(candidates.map(({ name }) => name))})` };
    // Sorted, so that reordering the nodes of a spec is no reason for a load.
    return { route, certificate, upstreams: addresses.map((address) => hostAndPort(address, route.nodePort)).sort() };
  });
}

export function resultOf(planned: PlannedRoute): RouteResult {
  const { host, tls } = planned.route;
  if ('withheld' in planned) return { host, tls, state: 'withheld', reason: planned.withheld };
  const { upstreams } = planned;
  return {
    host,
    tls,
    state: 'published',
    upstreams: upstreams.slice(0, MOST_UPSTREAMS_SHOWN),
    upstreamCount: upstreams.length,
  };
}

const EXPIRY_NOTICE_MS = 14 * 86_400_000;
const PROTECTED_ADMIN = /^(https:|http:\/\/(localhost|127(\.\d+){3}|\[::1\])([:/]|$))/i;

export function warningsOf(ingress: Ingress, routes: readonly PlannedRoute[], now: number): string[] {
  const warnings = routes.flatMap((planned) => {
    if ('withheld' in planned) return `${planned.route.host} is withheld: ${planned.withheld}.`;
    const notAfter = planned.certificate?.notAfter ?? Infinity;
    if (notAfter - now > EXPIRY_NOTICE_MS) return [];
    return `The certificate of ${planned.route.host} expires at ${new Date(notAfter).toISOString()}, and the route is withheld from then on.`;
  });
  if (
    routes.some((planned) => 'upstreams' in planned && planned.certificate) &&
    !PROTECTED_ADMIN.test(ingress.caddyAdmin)
  ) {
    warnings.push(
      `Certificate keys travel to and from ${ingress.caddyAdmin} without TLS. Reach it over loopback, https or an encrypted network.`,
    );
  }
  return warnings;
}
