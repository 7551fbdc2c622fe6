import type { AuditRecord } from '../../../src/domain/audit.js';
import { toMs } from '../../../src/domain/duration.js';
import { rollRecordKey } from '../../../src/domain/roll/record.js';
import type { RollResult } from '../../../src/domain/roll/types.js';
import type { SpecInput } from '../../../src/domain/spec/schema.js';
import { harness } from '../../support/harness.js';
import type { Lab, LabOptions } from '../../support/lab.js';
import { type ClusterPlan } from '../../../src/domain/plan/plan.js';

type Mode = NonNullable<SpecInput['nodes'][number]['mode']>;

export const { lab: namedLab, service } = harness();

/** Talos picks the hostnames, so the nodes of a role share a config, and preflight validates it once. */
export function lab(options: LabOptions): Promise<Lab> {
  const names = ['cp1', 'cp2', 'cp3', 'w1', 'w2', 'w3', 'w4', 'w5'];
  const nodes = Object.fromEntries(names.map((name) => [name, { config: { hostname: undefined } }]));
  return namedLab({ nodes, ...options });
}

export const CANARY = 'canary-7f3a91c2';
export const LIVE = { machine: { sysctls: { 'vm.swappiness': '7' } } };
export const NEEDS_REBOOT = { machine: { env: { [`KEY_${CANARY.slice(-8)}`]: CANARY } } };

export async function repin(it: Lab, names: string[], patch: Record<string, unknown>, mode?: Mode): Promise<void> {
  for (const name of names) {
    const hostname = it.texts.get(name)?.includes(`hostname: ${name}`) ? name : undefined;
    await it.pin(name, it.config(name, { hostname, patch }));
    if (mode) it.node(name).mode = mode;
  }
}

export const everyNode = (it: Lab): string[] => it.spec.nodes.map(({ name }) => name);

export async function roll(it: Lab, changes: Partial<SpecInput> = {}): Promise<RollResult> {
  return (await it.start('rollConfig', changes)).result();
}

/** Makes a node's last call older in its record, in place of waiting for that long. */
export async function ageLastCall(it: Lab, name: string, by: string): Promise<void> {
  const key = rollRecordKey(it.node(name));
  const { version: _, sent, ...record } = await it.get(key);
  await it.put(key, { ...record, sent: { ...sent, at: sent.at - toMs(by) } });
}

export function plan(it: Lab): Promise<ClusterPlan> {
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
