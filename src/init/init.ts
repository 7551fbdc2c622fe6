// A first cluster.yaml. Machines are only read, and only at the addresses that were given.
import { observeInsecurely } from '../activities/observe.js';
import { mapBounded } from '../adapters/each.js';
import type { Talos } from '../adapters/talos/talos.js';
import { errorsInClusterFile } from '../cluster-file/read.js';
import { addressSchema } from '../domain/address.js';
import { imageProblems } from '../domain/preflight/booted-image.js';
import { dataProblems } from '../domain/preflight/install-disk.js';
import type { BlankMachine } from '../domain/preflight/machine.js';
import { adviceOnSilence } from '../domain/preflight/medium.js';
import { label, listOf, type Problem, ProblemError, throwIfAny } from '../domain/problems.js';
import { clusterNameSchema } from '../domain/spec/fields.js';
import { MAX_CONTROL_PLANES, MAX_NODES } from '../domain/spec/schema.js';
import { isNewerTalos, isSupportedTalos, TALOS_RANGE } from '../domain/talos-range.js';
import {
  EXAMPLE_TALOS,
  leasedResolvers,
  leasedTimeServers,
  offerDisks,
  offerLinks,
  ownUuid,
  talosVersionsOf,
} from './choices.js';
import { createFile, oneLine, refuseExisting } from './new-file.js';
import { clusterText, type NodeDraft } from './template.js';

export interface InitRequest {
  path: string;
  cluster: string;
  /** Of machines in maintenance mode, control planes first. Commas separate them too. */
  addresses: readonly string[];
  /** Default: three where there are that many machines, else one. */
  controlPlanes?: number | undefined;
  talos: Talos;
  timeoutMs?: number | undefined;
  signal?: AbortSignal | undefined;
}

export interface Initialized {
  path: string;
  cluster: string;
  /** Whether the nodes are examples, since no address was given. */
  example: boolean;
  nodes: (Omit<NodeDraft, 'seen'> & { installDisk: string | undefined; preinstalled?: boolean })[];
  warnings: string[];
  /** What must be set in the file before it can be used. */
  toDo: string[];
}

const MACHINES_AT_ONCE = 64;

function badInput(message: string, next = 'Nothing was written.'): Problem {
  return { type: 'InvalidSpec', message, next };
}

function addressesOf(given: readonly string[]): string[] {
  const parsed = given
    .flatMap((text) => text.split(/[\s,;]+/).filter(Boolean))
    .map((text) => ({ text, ...addressSchema.safeParse(text) }));
  const addresses = parsed.flatMap(({ data }) => data ?? []);
  const repeated = new Set(addresses.filter((address, index) => addresses.indexOf(address) < index));
  const notAFile = 'Nothing was written. To name the file, use: --output PATH';
  throwIfAny([
    ...parsed.flatMap(({ text, error }) =>
      error
        ? [
            badInput(
              `"${oneLine(text, 60)}" ${error.issues[0]?.message}.`,
              /\.ya?ml$/i.test(text) ? notAFile : undefined,
            ),
          ]
        : [],
    ),
    ...[...repeated].map((address) => badInput(`${address} is given twice.`)),
    ...(addresses.length > MAX_NODES
      ? [badInput(`There are ${addresses.length} addresses; the limit is ${MAX_NODES}.`)]
      : []),
  ]);
  return addresses;
}

function named(addresses: readonly string[], controlPlanes = addresses.length >= 3 ? 3 : 1): NodeDraft[] {
  const most = Math.min(addresses.length, MAX_CONTROL_PLANES);
  if (!Number.isInteger(controlPlanes) || controlPlanes < 1 || controlPlanes > most) {
    throw new ProblemError(badInput(`--control-planes must be a whole number from 1 to ${most} for these addresses.`));
  }
  return addresses.map((address, index) =>
    index < controlPlanes
      ? { name: `cp${index + 1}`, role: 'controlplane', address }
      : { name: `w${index + 1 - controlPlanes}`, role: 'worker', address },
  );
}

async function ask(
  { talos, timeoutMs = 10_000, signal }: InitRequest,
  address: string,
): Promise<BlankMachine | Problem> {
  const observed = await observeInsecurely({ talos, now: Date.now }, { address, timeoutMs, signal, lane: 'init' });
  if (observed.state === 'maintenance') return observed.machine;
  if (observed.state === 'foreign') {
    return {
      type: 'ForeignNode',
      message: `${address} already has a Talos config, and tells nothing without its keys. Nothing was written.`,
      next: 'To keep that cluster, run: firstboot import. Otherwise leave this address out, or reset the machine.',
    };
  }
  return {
    type: 'NodeUnreachable',
    message: `${address} does not answer as Talos in maintenance mode: ${observed.reason}. Nothing was written.`,
    next:
      observed.kind === 'refused'
        ? adviceOnSilence(observed.reason)
        : 'Boot it from the Talos image, compare the address with its console, and check that port 50000 is open.',
  };
}

async function inspectMachines(request: InitRequest, addresses: readonly string[]): Promise<BlankMachine[]> {
  const answers = await mapBounded(addresses, MACHINES_AT_ONCE, (address) => ask(request, address));
  const machines = answers.filter((answer) => 'identity' in answer);
  const seen = new Map<string, string>();
  const twins = machines.flatMap(({ at, identity }) => {
    // The authority of a maintenance certificate belongs to one boot of one machine.
    const boot = identity.certIssuer ?? identity.certFingerprint;
    const first = seen.get(boot) ?? at;
    seen.set(boot, first);
    return first === at ? [] : [badInput(`${first} and ${at} are one machine.`, 'Nothing was written. Leave one out.')];
  });
  throwIfAny([...answers.filter((answer) => 'type' in answer), ...twins]);
  return machines;
}

function warningsOf(nodes: readonly NodeDraft[], machines: readonly BlankMachine[]): string[] {
  const [oldest, ...newer] = talosVersionsOf(machines);
  const several = nodes.filter(({ seen }) => seen?.disks?.alternatives.length).map(({ name }) => name);
  const controlPlanes = nodes.filter(({ role }) => role === 'controlplane').length;
  return [
    ...(machines.length > 0 && !oldest
      ? [`No machine tells its Talos version. Check talosVersion, which is ${EXAMPLE_TALOS}.`]
      : []),
    ...(newer.length > 0
      ? [`The machines run Talos ${listOf([oldest ?? '', ...newer])}. talosVersion is the oldest.`]
      : []),
    ...(several.length > 0
      ? [`There is more than one fit disk in ${listOf(several)}. Check installDisk: it is erased.`]
      : []),
    ...(controlPlanes % 2 === 0
      ? [`${controlPlanes} control planes survive no more failures than ${controlPlanes - 1}.`]
      : []),
  ];
}

/** What `up` would hold the machine for. Only the user can say that data may go. */
function heldFor(node: NodeDraft, machine: BlankMachine): Problem[] {
  const erased = node.seen?.disks?.chosen;
  if (!erased) {
    const kept = machine.disks.find(({ dev_path }) => dev_path === machine.systemDisk);
    return kept ? dataProblems(node, kept, 'kept') : [];
  }
  const ownImage = machine.image.schematic === undefined;
  return [...dataProblems(node, erased, 'erased'), ...(ownImage ? imageProblems(node, machine.image, undefined) : [])];
}

export async function init(request: InitRequest): Promise<Initialized> {
  const { path } = request;
  const name = clusterNameSchema.safeParse(request.cluster);
  if (!name.success) throw new ProblemError(badInput(`--cluster ${name.error.issues[0]?.message}.`));
  const addresses = addressesOf(request.addresses);
  const example = addresses.length === 0;
  const exampleCount = Math.min((request.controlPlanes || 1) + 1, MAX_CONTROL_PLANES + 1);
  const listed = named(
    example ? Array.from({ length: exampleCount }, (_, index) => `192.0.2.${11 + index}`) : addresses,
    request.controlPlanes ?? (example ? 1 : undefined),
  );
  await refuseExisting(path);

  const machines = await inspectMachines(request, addresses);
  const nodes = listed.map((node, index): NodeDraft => {
    const machine = machines[index];
    if (!machine) return node;
    const { platform, secureBoot, image } = machine;
    const uuid = ownUuid(machine, machines);
    return {
      ...node,
      seen: {
        platform,
        secureBoot,
        image,
        disks: offerDisks(machine),
        uuid,
        links: offerLinks(machine),
        resolvers: leasedResolvers(machine),
        timeServers: leasedTimeServers(machine),
      },
    };
  });
  const text = clusterText({ cluster: name.data, talosVersion: talosVersionsOf(machines)[0] ?? EXAMPLE_TALOS, nodes });
  await createFile(path, text);
  const diskless = nodes.filter(({ seen }) => seen?.disks && !seen.disks.chosen);
  return {
    path,
    cluster: name.data,
    example,
    nodes: nodes.map(({ seen, ...node }) => ({
      ...node,
      installDisk: seen ? seen.disks?.chosen?.dev_path : '/dev/sda',
      ...(seen && !seen.disks && { preinstalled: true }),
    })),
    warnings: warningsOf(nodes, machines),
    toDo: [
      ...diskless.map(
        (node) => `${label(node)} has no writable disk of 6 GiB or more that is not USB. Set its installDisk.`,
      ),
      ...nodes.flatMap((node, index) => {
        const machine = machines[index];
        if (!machine) return [];
        if (isSupportedTalos(machine.talosVersion) || isNewerTalos(machine.talosVersion))
          return heldFor(node, machine).map(({ message, next }) => `${message} ${next}`);
        return `${label(node)} runs ${machine.talosVersion ?? 'a Talos that reports no version'}. Boot it from Talos ${TALOS_RANGE}.`;
      }),
      // The file is the user's to finish, so what cluster.yaml's own rules refuse is reported, and still written.
      ...errorsInClusterFile(text, path).filter((message) => !message.includes('installDisk is required')),
    ],
  };
}
