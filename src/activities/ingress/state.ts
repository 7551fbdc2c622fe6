import { askKeepsStreams, type CaddyCall, type CaddyFault, readCaddy } from '../../adapters/caddy/admin.js';
import { certificateFor } from '../../adapters/caddy/certificate.js';
import { mapBounded } from '../../adapters/each.js';
import { secretAt } from '../../adapters/store/catalog.js';
import { toMs } from '../../domain/duration.js';
import { configDifferences } from '../../domain/ingress/differences.js';
import type { Json } from '../../domain/ingress/entries.js';
import { mergeConfig } from '../../domain/ingress/merge.js';
import {
  type Certificate,
  certificateKeyOf,
  type IngressAccess,
  type PlannedRoute,
  planRoutes,
} from '../../domain/ingress/plan.js';
import { ProblemError } from '../../domain/problems.js';
import type { IngressRoute } from '../../domain/spec/ingress.js';
import { withKubernetes } from '../cluster.js';
import { readNodesOf } from '../health/nodes.js';
import type { ActivityContext } from '../runtime/context.js';
import { pathText } from '../secrets.js';

/** `plan` and `config` hold private keys. */
export interface IngressState {
  etag: string;
  plan: PlannedRoute[];
  /** The plan, without what this Caddy cannot take. */
  routes: PlannedRoute[];
  config: Json;
  differences: string[];
}

export interface Unreadable {
  /** What could not be read. */
  source: string;
  reason: string;
}

const STORE_READS_AT_ONCE = 8;

export function caddyCall(step: ActivityContext, access: IngressAccess): CaddyCall {
  return { timeoutMs: toMs(access.timeouts.call), signal: step.signal };
}

/** A store that gives no answer throws: only a certificate that is certainly unusable withholds its route. */
async function readCertificate(
  step: ActivityContext,
  access: IngressAccess,
  route: IngressRoute,
): Promise<[string, Certificate | string]> {
  const key = certificateKeyOf(route);
  const read = await secretAt(step.store, access, key).inspect();
  const missing = read.state === 'absent' ? 'does not exist' : 'is deleted';
  const certificate = read.state === 'present' ? certificateFor(route.host, read.value, step.now()) : missing;
  return [
    route.host,
    typeof certificate === 'string' ? `its certificate at ${pathText(access, key)} ${certificate}` : certificate,
  ];
}

async function readPlan(step: ActivityContext, access: IngressAccess): Promise<PlannedRoute[] | Unreadable> {
  const { routes } = access.ingress;
  // Taking every route out works for a cluster that is gone.
  if (routes.length === 0) return [];
  const nodes = await withKubernetes(step, access, (api) => readNodesOf(step, access, api, access.nodes));
  if (!nodes.ok) return { source: 'the Kubernetes API', reason: nodes.reason };
  const custom = routes.filter(({ tls }) => tls === 'custom');
  const certificates = await mapBounded(custom, STORE_READS_AT_ONCE, (route) => readCertificate(step, access, route));
  return planRoutes(access, nodes.value, new Map(certificates));
}

/** Throws where waiting cannot help. */
function unreadable(source: string, { reason, denied, unsupported }: CaddyFault): Unreadable {
  if (!denied && !unsupported) return { source, reason };
  const remedy = denied ? "Add that address to admin.origins in Caddy's config" : 'Upgrade Caddy to 2.7 or newer';
  throw new ProblemError({
    type: 'IngressUnavailable',
    message: `${source} ${denied ? 'does not let firstboot in' : 'cannot be used'}: ${reason}.`,
    next: `${remedy}, or correct ingress.caddyAdmin. Then run: firstboot ingress`,
  });
}

/**
 * Compares Caddy with the plan, which is read afresh unless it is given. Caddy is read first, so that of two runs at
 * once the one with the older view of the nodes also has the older Etag.
 */
export async function readIngressState(
  step: ActivityContext,
  access: IngressAccess,
  given?: PlannedRoute[],
): Promise<IngressState | Unreadable> {
  const { cluster, ingress } = access;
  const source = `Caddy's admin API at ${ingress.caddyAdmin}`;
  const live = await readCaddy(ingress.caddyAdmin, caddyCall(step, access));
  if (!live.ok) return unreadable(source, live);
  const probe = await askKeepsStreams(ingress.caddyAdmin, caddyCall(step, access));
  if (!probe.ok) return unreadable(source, probe);
  const { keepsStreams } = probe;
  const plan = given ?? (await readPlan(step, access));
  if (!Array.isArray(plan)) return plan;
  const { config, routes } = mergeConfig(live.config, { cluster, ingress, keepsStreams }, plan);
  return { etag: live.etag, plan, routes, config, differences: configDifferences(live.config, config, cluster) };
}
