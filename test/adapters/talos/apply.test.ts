import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { applyResultOf } from '../../../src/adapters/talos/apply.js';
import { GRPC_CODES } from '../../../src/adapters/talos/faults.js';
import type { ApplyOptions, Target } from '../../../src/adapters/talos/port.js';
import { createTalos } from '../../../src/adapters/talos/talos.js';
import { Talosctl } from '../../../src/adapters/talos/talosctl.js';
import { freshRange } from '../../support/addresses.js';
import { clusterConfigs } from '../../support/configs.js';
import { RUNS, simulators, targetAt } from './support.js';

const start = simulators();
const talos = createTalos();
const range = freshRange();
const configs = clusterConfigs({ endpoint: range.at(250) });
const config = `# Zürich\n${configs.config({ role: 'controlplane' })}`;

async function blank() {
  const [address = ''] = range.take(1);
  const sim = await start({ times: { install: 600_000 }, machines: [{ address }] });
  const target: Target = { address, timeoutMs: 60_000, lane: address };
  return { sim, target, certFingerprint: sim.machine(address).certFingerprint };
}

test.each<[string, ApplyOptions]>([
  ['--mode=auto', { mode: 'auto' }],
  ['--mode=no-reboot --dry-run', { mode: 'no-reboot', dryRun: true }],
  ['--mode=staged', { mode: 'staged', dryRun: false }],
  ['--mode=try --timeout=90500ms', { mode: 'try', tryTimeoutMs: 90_500 }],
  ['--mode=try --timeout=201ms', { mode: 'try', tryTimeoutMs: 200.2 }],
])('the request has the bytes of talosctl apply-config %s', async (flags, options) => {
  const { sim, target } = await blank();
  sim.intercept({ method: 'ApplyConfiguration', before: () => ({ code: 'Aborted', message: 'no' }) });
  await talos.apply(target, config, options);
  await new Talosctl('talosctl').ask(
    target,
    ['apply-config', '--file', { secret: config }, ...flags.split(' ')],
    String,
  );
  const [ours, theirs] = sim.journal.calls.filter(({ method }) => method === 'ApplyConfiguration');
  expect(ours!.request).toMatch(/^[0-9a-f]{64}$/);
  expect(ours!.request).toBe(theirs!.request);
});

test('a machine with any other certificate gets no call, and the pinned one gets the config', async () => {
  const [{ sim, target, certFingerprint }, other] = [await blank(), await blank()];
  for (const wrong of [other.certFingerprint, '', certFingerprint.slice(0, -2), certFingerprint.toLowerCase()]) {
    expect(await talos.apply(target, config, { mode: 'auto', certFingerprint: wrong })).toEqual({
      outcome: 'refused',
      why: 'not-reached',
      reason: 'its certificate is not the one that was checked',
    });
  }
  expect(sim.journal.calls).toEqual([]);
  expect(await talos.apply(target, config, { mode: 'auto', certFingerprint })).toEqual({
    outcome: 'accepted',
    effect: 'unstated',
  });
  expect(sim.journal.acceptedApplies).toHaveLength(1);
});

test('a closed port and a foreign certificate are refusals, and a reply that is lost or late is unknown', async () => {
  const { sim, target } = await blank();
  const auto = { mode: 'auto' } as const;
  expect(await talos.apply({ ...target, address: range.at(249) }, config, auto)).toMatchObject({ why: 'not-reached' });
  expect(await talos.apply(targetAt(target.address, configs.talosconfig), config, auto)).toMatchObject({
    why: 'not-reached',
  });
  sim.intercept({ method: 'ApplyConfiguration', times: 1, before: () => 'hang' });
  expect(await talos.apply({ ...target, timeoutMs: 3000 }, config, auto)).toMatchObject({ outcome: 'unknown' });
  sim.intercept({ method: 'ApplyConfiguration', times: 1, after: () => 'drop' });
  expect(await talos.apply(target, config, auto)).toMatchObject({ outcome: 'unknown' });
  expect(sim.journal.acceptedApplies).toHaveLength(1);
});

test('a refusal of several lines gives each as a reason', async () => {
  const { sim, target } = await blank();
  const message = '2 errors occurred:\n\t* the name is invalid\n\t* the key is not set\n\n';
  sim.intercept({ method: 'ApplyConfiguration', before: () => ({ code: 'InvalidArgument', message }) });
  expect(await talos.apply(target, config, { mode: 'auto' })).toEqual({
    outcome: 'refused',
    why: 'invalid',
    reason: 'the name is invalid; the key is not set',
  });
});

test('only the codes that Talos gives before it acts are refusals, and no reason quotes the node', () => {
  const refused = GRPC_CODES.filter((code) => {
    const result = applyResultOf({ ok: true, value: { code, message: 'Marked' } }, undefined, 'a: Marked');
    expect(JSON.stringify(result)).not.toContain('Marked');
    expect(result.outcome).not.toBe('accepted');
    return result.outcome === 'refused';
  });
  expect(refused).toEqual(['InvalidArgument', 'PermissionDenied', 'FailedPrecondition', 'Unimplemented']);
});

test('a reply that is unexpected, or holds an error, is never a refusal', () => {
  const ended = { ok: true, value: { code: 'OK', message: '' } } as const;
  const withError = Buffer.from([0x0a, 5, 0x0a, 3, 0x12, 1, 0x78]);
  for (const reply of [withError, Buffer.alloc(0), withError.subarray(0, 4)])
    expect(applyResultOf(ended, reply, '').outcome).toBe('unknown');
  const property = fc.property(fc.uint8Array(), (bytes) => {
    expect(applyResultOf(ended, Buffer.from(bytes), '').outcome).not.toBe('refused');
  });
  fc.assert(property, RUNS);
});
