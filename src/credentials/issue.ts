// Short-lived credentials for a person. None is stored and no node is asked, but each is in the history before it is handed out.
import { randomUUID } from 'node:crypto';
import { moveCredential } from '../activities/rotation/credentials.js';
import { kubeconfigInvalid, readKubeconfig } from '../activities/secrets.js';
import { readAuthority } from '../activities/verify/authority.js';
import { issueCredentials } from '../adapters/credentials/issue.js';
import { parseKubeconfig, renderKubeconfig } from '../adapters/credentials/kubeconfig.js';
import { renderTalosconfig } from '../adapters/credentials/talosconfig.js';
import { auditRecord } from '../adapters/store/catalog.js';
import { atPresentStage } from '../adapters/store/rotation.js';
import type { SecretStore } from '../adapters/store/secret-store.js';
import type { TalosCredentials } from '../adapters/talos/port.js';
import { auditKey, type AuditRecord } from '../domain/audit.js';
import { toMs } from '../domain/duration.js';
import { ProblemError } from '../domain/problems.js';
import type { Spec } from '../domain/spec/schema.js';
import { controlPlanesOf, coreOf } from '../domain/spec/views.js';
import type { StoredKubeconfig } from './kubeconfig.js';

const TALOS_ROLES = [
  'os:admin',
  'os:operator',
  'os:reader',
  'os:etcd:backup',
  'os:image:verifier',
  'os:meta:writer',
  'os:impersonator',
];

export interface IssueRequest {
  store: SecretStore;
  spec: Spec;
  ttlMs: number;
  /** Who asks, for the history. */
  by: string;
}

const EXAMPLES = {
  talosconfig: 'firstboot talosconfig --role os:reader --ttl 1h',
  kubeconfig: 'firstboot kubeconfig --user oncall --group viewers --ttl 1h',
};

function refuse(kind: keyof typeof EXAMPLES, message: string): ProblemError {
  return new ProblemError({ type: 'InvalidSpec', message, next: `Nothing was issued. For example: ${EXAMPLES[kind]}` });
}

async function issue(
  kind: keyof typeof EXAMPLES,
  { store, spec, ttlMs, by }: IssueRequest,
  { user, roles }: { user?: string; roles: readonly string[] },
): Promise<TalosCredentials> {
  if (!(ttlMs >= 1000 && ttlMs <= toMs('3650d')))
    throw refuse(kind, 'The lifetime must be a duration from 1s to 3650d.');
  const authority = await readAuthority(
    { store },
    coreOf(await atPresentStage(store, spec)),
    kind === 'kubeconfig' ? 'Kubernetes' : 'Talos',
  );
  const now = Date.now();
  const credentials = await issueCredentials(authority, { user, roles, ttlMs, now });
  const at = new Date(now).toISOString();
  const record: AuditRecord = {
    formatVersion: 1,
    cluster: spec.cluster,
    workflow: kind,
    runId: randomUUID(),
    startedBy: by,
    startedAt: at,
    endedAt: at,
    outcome: 'succeeded',
    notes: {
      ...(user !== undefined && { user }),
      ...(roles.length > 0 && { [user === undefined ? 'roles' : 'groups']: roles.join(', ') }),
      until: new Date(now + ttlMs).toISOString(),
    },
    nodes: [],
  };
  await auditRecord(store, spec, auditKey(record)).update(() => record);
  return credentials;
}

/** It has the control planes as its endpoints. */
export async function issueTalosconfig(request: IssueRequest & { roles: readonly string[] }): Promise<string> {
  const roles = [...new Set(request.roles.map((role) => role.trim().toLowerCase()))];
  if (roles.length === 0 || roles.some((role) => !TALOS_ROLES.includes(role)))
    throw refuse('talosconfig', `Each role must be one of ${TALOS_ROLES.join(', ')}.`);
  const { spec } = request;
  const context = `${roles.map((role) => role.replace('os:', '')).join('+')}@${spec.cluster}`;
  const endpoints = controlPlanesOf(spec).map(({ address }) => address);
  return renderTalosconfig(context, await issue('talosconfig', request, { roles }), endpoints);
}

/** It has the server of the stored one, and may do what RBAC grants its user and groups. */
export async function issueKubeconfig(
  request: IssueRequest & { user: string; groups: readonly string[] },
): Promise<StoredKubeconfig> {
  const [user = '', ...groups] = [request.user, ...request.groups].map((it) => it.trim());
  if ([user, ...groups].some((it) => !/^\P{C}{1,253}$/u.test(it)))
    throw refuse('kubeconfig', 'A user or a group must be 1 to 253 printable characters.');
  const stored = await readKubeconfig(request, request.spec);
  const credentials = await issue('kubeconfig', request, { user, roles: [...new Set(groups)] });
  const text = renderKubeconfig({ ...stored, ...credentials, context: `${user}@${request.spec.cluster}` });
  const kubeconfig = parseKubeconfig(text);
  if (typeof kubeconfig === 'string') throw kubeconfigInvalid(request.spec, kubeconfig);
  return { text, kubeconfig };
}

/** Moves the stored talosconfig and kubeconfig to the CAs of these pins. */
export async function reissueStored(store: SecretStore, spec: Spec): Promise<void> {
  for (const api of ['Talos', 'Kubernetes'] as const) {
    const authority = await readAuthority({ store }, coreOf(spec), api);
    await moveCredential({ store, now: Date.now }, spec, api, authority, [authority]);
  }
}
