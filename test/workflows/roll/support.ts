import type { AuditRecord } from '../../../src/domain/audit.js';
import type { RollPlan, RollResult } from '../../../src/domain/roll/types.js';
import type { SpecInput } from '../../../src/domain/spec/schema.js';
import type { Lab } from '../../support/lab.js';

type Mode = NonNullable<SpecInput['nodes'][number]['mode']>;

export const CANARY = 'canary-7f3a91c2';
export const LIVE = { machine: { sysctls: { 'vm.swappiness': '7' } } };
export const NEEDS_REBOOT = { machine: { env: { [`KEY_${CANARY.slice(-8)}`]: CANARY } } };

export async function repin(it: Lab, names: string[], patch: Record<string, unknown>, mode?: Mode): Promise<void> {
  for (const name of names) {
    await it.pin(name, it.config(name, { patch }));
    if (mode) it.node(name).mode = mode;
  }
}

export const everyNode = (it: Lab): string[] => it.spec.nodes.map(({ name }) => name);

export async function roll(it: Lab, changes: Partial<SpecInput> = {}): Promise<RollResult> {
  return (await it.start('rollConfig', changes)).result();
}

export function plan(it: Lab): Promise<RollPlan> {
  return it.service.run('planCluster', it.spec);
}

export function actionsOf({ nodes }: { nodes: { name: string; action: string }[] }): Record<string, string> {
  return Object.fromEntries(nodes.map(({ name, action }) => [name, action]));
}

/** The calls that could change a machine through its Talos API, as the mode of an apply or the method. */
export function sentTo(it: Lab, name: string): string[] {
  const calls = it.sim.journal.changing.filter(
    ({ api, machine }) => api === 'talos' && machine === it.node(name).address,
  );
  return calls.map(({ mode, method }) => mode ?? method);
}

export function countOf(it: Lab, type: Parameters<Lab['sim']['journal']['eventsOf']>[0], name: string): number {
  return it.sim.journal.eventsOf(type, it.node(name).address).length;
}

export function runsItsPin(it: Lab, name: string): boolean {
  const { config, savedConfig } = it.machine(name);
  return config === it.texts.get(name) && savedConfig === config;
}

export async function auditRecords(it: Lab): Promise<(AuditRecord & { version: number })[]> {
  const keys = await it.service.store.list(it.path('audit'));
  return Promise.all(keys.map((key) => it.get(`audit/${key}`)));
}
