import { z } from 'zod';
import { listOf } from '../problems.js';
import { invalidSpec, issuesOf, parseSpec } from '../spec/parse.js';
import { MAX_NODES, type Spec, type SpecInput } from '../spec/schema.js';

const inputSchema = z.strictObject({
  spec: z.unknown(),
  /** By name. Without it, every node. */
  nodes: z.array(z.string().trim().max(253)).min(1, 'must name a node, or be left out').max(MAX_NODES).optional(),
});

export type RebootInput = Omit<z.input<typeof inputSchema>, 'spec'> & { spec: SpecInput };
export type RebootRequest = { spec: Spec; nodes?: string[] | undefined };

export function parseRebootInput(input: unknown): RebootRequest {
  const parsed = inputSchema.safeParse(input);
  if (!parsed.success) throw invalidSpec(issuesOf(parsed.error));
  const spec = parseSpec(parsed.data.spec);
  const names = spec.nodes.map(({ name }) => name);
  const { nodes } = parsed.data;
  const stranger = nodes?.findIndex((name) => !names.includes(name)) ?? -1;
  if (stranger >= 0) throw invalidSpec([{ path: ['nodes', stranger], message: `must name a node: ${listOf(names)}` }]);
  return { spec, ...(nodes && { nodes }) };
}
