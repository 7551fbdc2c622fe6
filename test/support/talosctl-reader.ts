// Reads a node with the real talosctl, as the witness that the product's own gRPC reads are held to.
import { certificateOf, withConnection } from '../../src/adapters/talos/connect.js';
import { fault } from '../../src/adapters/talos/faults.js';
import {
  type Answer,
  BOOT_ID_FILE,
  ETCD_DIRECTORY,
  type Resource,
  type ResourceName,
  type ResourceReader,
  RESOURCES,
  type Target,
} from '../../src/adapters/talos/port.js';
import { readingOf } from '../../src/adapters/talos/reading.js';
import { createTalos, type Talos } from '../../src/adapters/talos/talos.js';
import { Talosctl } from '../../src/adapters/talos/talosctl.js';
import { bootIdOf } from '../../src/adapters/talos/values.js';
import { readDirectory, readMembers, readResources, readService, readStatus } from './talosctl-output.js';

async function get(talosctl: Talosctl, target: Target, name: ResourceName): Promise<Answer<Resource[]>> {
  const [, type, ...id] = RESOURCES[name];
  const answer = await talosctl.ask(target, ['get', type, ...id, '--output', 'json'], (stdout) => {
    const resources = readResources(stdout);
    return id.length > 0 && resources?.length !== 1 ? undefined : resources;
  });
  return !answer.ok && answer.kind === 'not-found' ? { ok: true, value: [] } : answer;
}

/** Reads each resource with a `talosctl get` of its own. */
function resourceReader(talosctl: Talosctl, direct: ResourceReader): ResourceReader {
  return async (target, names) => {
    // A handshake tells for almost nothing that a node is down. It comes first, so that a fingerprint that is pinned
    // from it cannot belong to a machine that took the address after the reads.
    const probe = await withConnection(target, (socket) => Promise.resolve({ ok: true, value: certificateOf(socket) }));
    if (!probe.ok) return probe;
    if (!probe.value) return fault('unreadable');
    const answers = await Promise.all(names.map((name) => get(talosctl, target, name)));
    // talosctl 1.14 first asks for the version, which Talos 1.12 does not tell in maintenance mode.
    if (!target.credentials && answers.some((it) => !it.ok && it.kind === 'unimplemented'))
      return direct(target, names);
    return readingOf(names, answers, target.credentials ? undefined : probe.value);
  };
}

export function talosctlReader(): Talos {
  const [talosctl, direct] = [new Talosctl('talosctl'), createTalos()];
  return {
    ...direct,
    read: resourceReader(talosctl, direct.read),
    bootId: (target) => talosctl.ask(target, ['read', BOOT_ID_FILE], bootIdOf),
    etcdService: (target) => talosctl.ask(target, ['service', 'etcd'], readService),
    etcdDirectory: (target) => talosctl.ask(target, ['list', ETCD_DIRECTORY], readDirectory),
    etcdMembers: (target) => talosctl.ask(target, ['etcd', 'members'], readMembers),
    etcdStatus: (target) => talosctl.ask(target, ['etcd', 'status'], readStatus),
  };
}
