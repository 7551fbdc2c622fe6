import { readTalosAuthority } from '../activities/verify/authority.js';
import { issueCredentials } from '../adapters/credentials/issue.js';
import { renderTalosconfig } from '../adapters/credentials/talosconfig.js';
import type { SecretStore } from '../adapters/store/secret-store.js';
import { toMs } from '../domain/duration.js';
import { ProblemError } from '../domain/problems.js';
import type { Spec } from '../domain/spec/schema.js';
import { coreOf } from '../domain/spec/views.js';

const TALOS_ROLES = [
  'os:admin',
  'os:operator',
  'os:reader',
  'os:etcd:backup',
  'os:image:verifier',
  'os:meta:writer',
  'os:impersonator',
];

export interface TalosconfigRequest {
  store: SecretStore;
  spec: Spec;
  roles: readonly string[];
  ttlMs: number;
}

function refuse(message: string): ProblemError {
  return new ProblemError({
    type: 'InvalidSpec',
    message,
    next: 'Nothing was issued. For example: firstboot talosconfig --role os:reader --ttl 1h',
  });
}

/** A new talosconfig for a person, with the control planes as its endpoints. It is not stored, and no node is asked. */
export async function issueTalosconfig({ store, spec, ttlMs, ...request }: TalosconfigRequest): Promise<string> {
  const roles = [...new Set(request.roles.map((role) => role.trim().toLowerCase()))];
  if (roles.length === 0 || roles.some((role) => !TALOS_ROLES.includes(role)))
    throw refuse(`Each role must be one of ${TALOS_ROLES.join(', ')}.`);
  if (!(ttlMs >= 1000 && ttlMs <= toMs('3650d'))) throw refuse('The lifetime must be a duration from 1s to 3650d.');
  const core = coreOf(spec);
  const credentials = await issueCredentials(await readTalosAuthority({ store }, core), {
    roles,
    ttlMs,
    now: Date.now(),
  });
  const context = `${roles.map((role) => role.replace('os:', '')).join('+')}@${spec.cluster}`;
  return renderTalosconfig(
    context,
    credentials,
    core.controlPlanes.map(({ address }) => address),
  );
}
