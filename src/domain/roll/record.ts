import { z } from 'zod';

/** The call that installs another Talos. `sent` may never have arrived, and `taken` has the node's word. */
const upgradeSchema = z.object({
  image: z.string(),
  flow: z.enum(['legacy', 'lifecycle']),
  /** Of the boot that got the call. */
  bootId: z.string(),
  at: z.number(),
  state: z.enum(['sent', 'taken', 'done']),
});

/** What the node has to show before it counts as back. */
const expectedSchema = z.object({
  /** `replaces` is the container that has the old settings. */
  pods: z.array(z.object({ component: z.string(), version: z.string().optional(), replaces: z.string().optional() })),
  /** Where its API server answered the worker before. */
  apiPort: z.number().optional(),
  kubelet: z.string().optional(),
});

/**
 * Where a roll stands with one node. A node's config cannot tell that it still needs a commit, a reboot or an uncordon,
 * so this is written to the store before each call, and closed once the node is seen to be back. Release 0.1.0 drops
 * the fields that it does not know, so a call that ends in a reboot is a `reboot`, whatever else it does.
 */
export const rollRecordSchema = z.object({
  formatVersion: z.literal(1),
  state: z.enum(['open', 'closed']),
  /** The pin that the node is being brought to, and the run that last worked on it. */
  digest: z.string(),
  runId: z.string(),
  /** The last call that changes what the node runs, whether or not it arrived. */
  sent: z
    .object({
      what: z.enum(['live', 'try', 'commit', 'reboot']),
      at: z.number(),
      bootId: z.string().optional(),
      /** How long the call may take, where that is more than `timeouts.call`. */
      withinMs: z.number().optional(),
    })
    .optional(),
  /** A control plane that had no working etcd before the roll touched it. A live change is not held to mend that. */
  ailing: z.boolean(),
  upgrade: upgradeSchema.optional(),
  expected: expectedSchema.optional(),
  /** Kubernetes's versions by component before the roll, which a node that it stopped at may go back to. */
  versionsBefore: z.record(z.string(), z.string()).optional(),
});

export type RollRecord = z.output<typeof rollRecordSchema>;
export type UpgradeRecord = z.output<typeof upgradeSchema>;
export type Expected = z.output<typeof expectedSchema>;
/** These stay in a record while it is open. */
export type Notes = Pick<RollRecord, 'upgrade' | 'expected' | 'versionsBefore'>;
export type Sent = NonNullable<RollRecord['sent']>;

/** Set and removed in the same write as the cordon, so that firstboot lifts only a cordon of its own. */
export const CORDON_ANNOTATION = 'talos-firstboot/cordoned';

/** By address, since a node's name is only a label. */
export function rollRecordKey(node: { address: string }): string {
  return `state/roll/${node.address.replaceAll(':', '-')}`;
}

export function openPart(record: RollRecord | undefined): RollRecord | undefined {
  return record?.state === 'open' ? record : undefined;
}

/** Of a change to another config, which may never have arrived, only the pods' readiness still holds. */
export function expectedFor(record: RollRecord | undefined, digest: string): Expected | undefined {
  const expected = openPart(record)?.expected;
  if (!expected || record?.digest === digest) return expected;
  return { pods: expected.pods.map(({ component }) => ({ component })), apiPort: expected.apiPort };
}

/** What an unfinished roll has sent on the way to this pin. */
export function sentFor(record: RollRecord | undefined, pin: string): Sent | undefined {
  return record?.state === 'open' && record.digest === pin ? record.sent : undefined;
}

export interface ConfigState {
  /** The digests of the config that the node runs, and of the last one that it saved during this boot. */
  active: string;
  saved: string | undefined;
  /** Read only where a reboot or an upgrade was sent. */
  bootId: string | undefined;
  record: RollRecord | undefined;
}

/**
 * What a node still needs. `save`: it runs its pin, but would boot into another config. `return`: only to be seen back.
 */
export function pendingAction(
  { active, saved, bootId, record }: ConfigState,
  pin: string,
): 'config' | 'reboot' | 'save' | 'return' | 'none' {
  if (active !== pin) return 'config';
  const sent = sentFor(record, pin);
  if (sent?.what === 'reboot' && sent.bootId === bootId) return 'reboot';
  const unsaved = saved === undefined ? sent?.what === 'try' || sent?.what === 'commit' : saved !== pin;
  if (unsaved) return 'save';
  return record?.state === 'open' ? 'return' : 'none';
}

/** The installer that is in the node's other boot slot, or may be, so that any reboot upgrades it. */
export function owedInstaller({ record, bootId }: Pick<ConfigState, 'record' | 'bootId'>): string | undefined {
  const upgrade = record?.upgrade;
  return upgrade?.flow === 'lifecycle' && upgrade.bootId === bootId ? upgrade.image : undefined;
}

/** An install that is not booted yet outlasts a live change that closes the record, or it would be made again. */
export function upgradeToKeep(state: Pick<ConfigState, 'record' | 'bootId'>, open: boolean): UpgradeRecord | undefined {
  if (owedInstaller(state) !== undefined) return state.record?.upgrade;
  return open ? openPart(state.record)?.upgrade : undefined;
}
