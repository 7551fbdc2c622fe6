// The input of each workflow that takes options beside its spec.
import { z } from 'zod';
import { canonicalAddress } from './address.js';
import { listOf, ProblemError } from './problems.js';
import { PARTS } from './rotation/stages.js';
import { invalidSpec, issuesOf, parseSpec } from './spec/parse.js';
import { MAX_NODES, type Spec, type SpecInput } from './spec/schema.js';
import type { NodeRef } from './spec/views.js';

const word = z.string().trim().min(1, 'must not be empty').max(300);

const shared = {
  spec: z.unknown(),
  /** Data disks to erase too, each by its path, serial or WWID. For `destroy`, each is `<node>:<disk>`. */
  wipeDisks: z.array(word).max(10_000).default([]),
  /** The digest of a plan from `planRemoval`. The run then erases what that showed, or nothing. */
  plan: word.optional(),
};

const SCHEMAS = {
  /** Without `nodes`, every node. */
  reboot: z.strictObject({
    spec: z.unknown(),
    nodes: z.array(word).min(1, 'must name a node, or be left out').max(MAX_NODES).optional(),
  }),
  hold: z.strictObject({ spec: z.unknown(), node: word, shutdown: z.boolean().default(false) }),
  release: z.strictObject({ spec: z.unknown(), node: word }),
  shutdown: z.strictObject({ spec: z.unknown(), confirm: word }),
  rotate: z.strictObject({ spec: z.unknown(), confirm: word, only: z.enum(PARTS).optional() }),
  remove: z.strictObject({ ...shared, node: word, gone: z.boolean().default(false) }),
  replace: z.strictObject({ ...shared, node: word }),
  destroy: z.strictObject({ ...shared, confirm: word, gone: z.array(word).max(2000).default([]) }),
};

type Command = keyof typeof SCHEMAS;
type Removal = 'remove' | 'replace' | 'destroy';
export type InputOf<Name extends Command> = Omit<z.input<(typeof SCHEMAS)[Name]>, 'spec'> & { spec: SpecInput };
export type RequestOf<Name extends Command> = Omit<z.output<(typeof SCHEMAS)[Name]>, 'spec'> & { spec: Spec };

export type RebootInput = InputOf<'reboot'>;
export type HoldInput = InputOf<'hold'>;
export type ReleaseInput = InputOf<'release'>;
export type ShutdownInput = InputOf<'shutdown'>;
export type RotateInput = InputOf<'rotate'>;
export type RemoveInput = InputOf<'remove'>;
export type ReplaceInput = InputOf<'replace'>;
export type DestroyInput = InputOf<'destroy'>;

/** The input of `planRemoval`. */
export type RemovalInput = { [Name in Removal]: InputOf<Name> & { command: Name } }[Removal];
export type Request<Names extends Command = Command> = { [Name in Names]: RequestOf<Name> & { command: Name } }[Names];
export type RemovalRequest = Request<Removal>;

/** A removal may name a machine that the spec no longer has. */
function requireDeclared({ nodes }: Spec, path: (string | number)[], given: string): void {
  const names = nodes.map(({ name }) => name);
  if (!names.includes(given)) throw invalidSpec([{ path, message: `must name a node: ${listOf(names)}` }]);
}

export function parseRequest<Name extends Command>(command: Name, input: unknown): RequestOf<Name> {
  const parsed = SCHEMAS[command].safeParse(input);
  if (!parsed.success) throw invalidSpec(issuesOf(parsed.error));
  const spec = parseSpec(parsed.data.spec);
  if ('nodes' in parsed.data) parsed.data.nodes?.forEach((it, index) => requireDeclared(spec, ['nodes', index], it));
  if ('node' in parsed.data && !('wipeDisks' in parsed.data)) requireDeclared(spec, ['node'], parsed.data.node);
  if ('confirm' in parsed.data && parsed.data.confirm !== spec.cluster) {
    const message = `"confirm" is not the cluster's name. Nothing was changed.`;
    throw new ProblemError({ type: 'InvalidSpec', message, next: `Its name is ${spec.cluster}.` });
  }
  return { ...(parsed.data as z.output<(typeof SCHEMAS)[Name]>), spec };
}

export function parseRemovalInput(input: unknown): RemovalRequest {
  const parsed = z.looseObject({ command: z.enum(['remove', 'replace', 'destroy']) }).safeParse(input);
  if (!parsed.success) throw invalidSpec(issuesOf(parsed.error));
  const { command, ...rest } = parsed.data;
  return { command, ...parseRequest(command, rest) } as RemovalRequest;
}

/** Whether a user means this node, by its name or its address. */
export function isNamed(node: NodeRef, given: string): boolean {
  return node.name === given || node.address === canonicalAddress(given);
}
