import type { Spec, SpecIssue } from '../spec/schema.js';
import { portOf } from './names.js';
import { candidatesOf } from './plan.js';

/** The rules of `ingress` that span fields. */
export function ingressIssues({ ingress, nodes, mesh }: Spec): SpecIssue[] {
  if (!ingress) return [];
  const issues: SpecIssue[] = [];
  if (portOf(ingress.httpListen) === portOf(ingress.httpsListen)) {
    issues.push({ path: ['ingress', 'httpsListen'], message: 'has the port of httpListen: give each its own' });
  }
  const names = new Set(nodes.map(({ name }) => name));
  for (const [index, route] of ingress.routes.entries()) {
    const add = (message: string, ...field: PropertyKey[]): number =>
      issues.push({ path: ['ingress', 'routes', index, ...field], message });
    if (ingress.routes.findIndex(({ host }) => host === route.host) < index)
      add(`repeats "${route.host}": give each host one route`, 'host');
    if (route.certificateKey !== undefined && route.tls !== 'custom')
      add('is only read with tls: custom', 'certificateKey');
    if (route.mesh && mesh?.type !== 'wireguard') add('needs a mesh of type wireguard', 'mesh');
    const unknown = [...(route.nodes ?? []).entries()].filter(([, name]) => !names.has(name));
    for (const [place] of unknown) add('must be the name of a declared node', 'nodes', place);
    if (unknown.length === 0 && route.role && candidatesOf(route, nodes).length === 0) {
      add(`leaves the route no node: none${route.nodes ? ' of its nodes' : ''} is a ${route.role}`, 'role');
    }
  }
  return issues;
}
