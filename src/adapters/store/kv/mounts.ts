import { z } from 'zod';
import { listOf, type ProblemError } from '../../../domain/problems.js';
import { denied, misconfigured } from '../problems.js';
import { urlPath } from './http.js';
import type { Session } from './session.js';

const MOUNTS = 'sys/internal/ui/mounts';
const engine = z.object({ type: z.string(), options: z.object({ version: z.string().optional() }).nullish() });
const oneMount = z.object({ data: engine.extend({ path: z.string() }) });
const visibleMounts = z.object({ data: z.object({ secret: z.record(z.string(), engine) }) });

/** A missing mount gets the same 403 as a forbidden one. What the login does see tells them apart. */
async function unseenMount(session: Session, store: string, mount: string): Promise<ProblemError> {
  const seen = visibleMounts.safeParse((await session.send({ path: MOUNTS })).body).data?.data.secret ?? {};
  const others = Object.keys(seen).filter((name) => seen[name]?.type === 'kv');
  if (others.length === 0) {
    return denied(
      `${store} shows this login no KV mount: it has no policy for "${mount}", or that mount does not exist.`,
      'Check the mount, and give the login the policy in deploy/policy.hcl.',
    );
  }
  return misconfigured(
    `${store} has no mount "${mount}" that this login can see. It sees ${listOf(others.sort())}.`,
    "Correct store.mount in the spec or FIRSTBOOT_LEDGER_PATH, or add the mount to the login's policy.",
  );
}

/** KV v1 answers a read exactly as for a missing key, and takes every write whatever its `cas` says. */
export async function requireKvV2(session: Session, store: string, parts: readonly string[]): Promise<void> {
  const mount = parts.join('/');
  const found = oneMount.safeParse((await session.send({ path: `${MOUNTS}/${urlPath(parts)}` })).body).data?.data;
  if (!found) throw await unseenMount(session, store, mount);
  // The path comes back without any namespace that the mount was written with.
  if (!`/${mount}/`.endsWith(`/${found.path}`)) {
    throw misconfigured(
      `${store} has no mount "${mount}": that is a path inside the mount ${found.path}.`,
      'Give the mount alone as store.mount, and the rest as store.prefix.',
    );
  }
  if (found.type !== 'kv' || found.options?.version !== '2') {
    throw misconfigured(
      `${store} has "${mount}" as ${found.type === 'kv' ? 'KV v1' : `a ${found.type} engine`}, not KV v2, ` +
        'so it has no compare-and-set. Nothing was written.',
      `Use a KV v2 mount. To upgrade a KV v1 one, run with bao or vault: kv enable-versioning ${mount}`,
    );
  }
}
