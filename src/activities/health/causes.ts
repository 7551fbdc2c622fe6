// The deepest causes that a node can tell of why it is not well. None of them holds a value of its config.
import { podTrouble } from '../../adapters/kubernetes/pods.js';
import { describeError } from '../../adapters/talos/last-words.js';
import type { AuthenticatedTarget, Resource } from '../../adapters/talos/port.js';
import { configOf } from '../../adapters/talos/running.js';
import type { ServiceStatus } from '../../adapters/talos/services.js';
import type { Talos } from '../../adapters/talos/talos.js';
import { addressWithin } from '../../domain/address.js';
import { at, listAt, textAt } from '../../domain/config/tree.js';
import { HALTS } from '../../domain/preflight/medium.js';
import { listOf } from '../../domain/problems.js';
import { STATIC_PODS } from '../../domain/upgrade/components.js';
import { stageOf } from '../resources.js';

const MOST_CAUSES = 4;

const TELLING = [
  'activeConfig',
  'machineStatus',
  'timeStatus',
  'timeServers',
  'unattendedInstall',
  'volumeStatuses',
  'diagnostics',
  'staticPods',
] as const;

type Told = Record<(typeof TELLING)[number], Resource[]>;

interface Asked {
  talos: Talos;
  node: AuthenticatedTarget;
  config: string;
}

const DIAGNOSTICS: Record<string, string> = {
  'kubelet-csr': "nothing approves its kubelet's serving certificate",
  'address-overlap': "one of its addresses lies in Kubernetes's ranges for pods or services",
};

/** The stages in which Talos stops its services on purpose. */
const STOPPING = new Set(['rebooting', 'upgrading', 'shutting down', 'resetting']);
const OF_STOPPING = new Set(['stopped', 'unhealthy', 'dependency']);

const idOf = ({ id }: Resource): string => /^[\w./-]{1,80}$/.exec(id)?.[0] ?? '…';

function clockCauses({ timeStatus, timeServers }: Told, config: string): string[] {
  if (at(timeStatus[0]?.spec, 'synced') !== false) return [];
  // A server of the config may have been decrypted by sops.
  const servers = listAt(timeServers[0]?.spec, 'timeServers')
    .map(String)
    .filter((it) => !config.includes(it) && (addressWithin(it) ?? /^[\w.-]{1,100}$/.test(it)));
  const given = servers.length > 0 ? `${listOf(servers, 3)}; machine.time.servers names others` : 'of its config';
  return [`its clock is not in sync with its time servers (${given})`];
}

function isInstalling({ unattendedInstall: [install], machineStatus }: Told): boolean {
  return (install && textAt(install.spec, 'phase') !== 'installed') || stageOf(machineStatus) === 'installing';
}

function errorCauses(all: Told, config: string): string[] {
  const { unattendedInstall, diagnostics } = all;
  // Until there is a system disk, STATE has an error as a matter of course.
  const volumeStatuses = all.volumeStatuses.filter(
    ({ spec }) => !isInstalling(all) || !/system_disk|no disks matched/.test(textAt(spec, 'errorMessage') ?? ''),
  );
  const told = (resources: Resource[], field: string, say: (error: string, it: Resource) => string): string[] =>
    resources.flatMap((it) => {
      const error = textAt(it.spec, field);
      return error ? say(describeError(error, config), it) : [];
    });
  return [
    ...told(unattendedInstall, 'error', (error) => `its install failed (${error})`),
    ...told(volumeStatuses, 'errorMessage', (error, it) => `its volume ${idOf(it)} is not ready (${error})`),
    ...told(diagnostics, 'message', (message, { id }) => DIAGNOSTICS[id] ?? `Talos warns: ${message}`),
  ];
}

/** A pull that is tried again and a mount that fails show in no resource and no event. */
async function kernelCauses({ talos, node, config }: Asked, told: Told, services: ServiceStatus[]): Promise<string[]> {
  const installs = isInstalling(told) || stageOf(told.machineStatus) === 'upgrading';
  const early = !services.some(({ id }) => id === 'kubelet');
  const preparing = services.flatMap(({ id, state }) => (state === 'Preparing' ? id : []));
  if (!installs && !early && preparing.length === 0) return [];
  const { pulls, mounts } = await talos.kernelLog(node, { config });
  return [
    ...[...pulls].flatMap(([name, { reason }]) => (installs || preparing.includes(name) ? reason : [])),
    ...(early ? [...mounts].map(([volume, why]) => `its volume ${volume} does not mount (${why})`) : []),
  ];
}

async function withLastWords(
  { talos, node, config }: Asked,
  id: string,
  cause: string,
  known?: string,
): Promise<string> {
  const words = known ?? (await talos.lastWords(node, id, config));
  return words ? `${cause}, and last said: ${words}` : cause;
}

/** A service that only waits for another, or fails its health check as any may on a busy node, is named if nothing else is wrong. */
function serviceCauses(asked: Asked, services: ServiceStatus[], explained: boolean): Promise<string[]> {
  const failing = services.filter(
    ({ state, healthy, cause }) =>
      !['Finished', 'Skipped'].includes(state) &&
      cause !== 'starting' &&
      (state !== 'Running' || healthy === false || cause === 'restarting'),
  );
  const own = failing.filter(({ cause }) => cause !== 'dependency' && cause !== 'unhealthy');
  return Promise.all(
    (own.length > 0 || explained ? own : failing)
      .slice(0, MOST_CAUSES)
      .map(async ({ id, state, reason, cause, lastWords }) =>
        // Its state changes with each try, and the reason for a wait should not.
        cause === 'restarting'
          ? withLastWords(asked, id, `its service ${id} keeps exiting`, lastWords)
          : `its service ${id} is ${state} (${reason})`,
      ),
  );
}

/** Only the control plane's own containers are quoted, since another may print a secret that is in no config. */
function podCauses(asked: Asked, { staticPods }: Told): Promise<string[]> {
  const troubled = staticPods.filter(({ spec }) => podTrouble(spec)).slice(0, MOST_CAUSES);
  return Promise.all(
    troubled.map(async ({ id, spec }) => {
      const cause = `its pod ${id} ${podTrouble(spec)}`;
      const component = STATIC_PODS.find((it) => id.startsWith(`kube-system/${it}-`));
      return component && cause.includes('CrashLoop') ? withLastWords(asked, `${id}:${component}`, cause) : cause;
    }),
  );
}

/** Such as "cp1 reports that its clock is not in sync", the deepest cause first. Undefined where there is none. */
export async function reportOf(talos: Talos, name: string, node: AuthenticatedTarget): Promise<string | undefined> {
  const seen = await talos.read(node, TELLING);
  if (!seen.ok) return seen.kind === 'refused' ? `${name} ${HALTS}` : undefined;
  const told = seen.value.resources;
  const config = configOf(told.activeConfig);
  if (config === undefined) return undefined;
  const asked = { talos, node, config };
  const answer = await talos.services(node, config);
  const services = answer.ok ? answer.value : [];
  const deep = [
    ...clockCauses(told, config),
    ...errorCauses(told, config),
    ...(answer.ok ? await kernelCauses(asked, told, services) : []),
  ];
  // apid has just answered, and containerd is too busy for its health check while it unpacks the installer.
  const others = services
    .filter(({ id }) => id !== 'apid' && (id !== 'containerd' || !isInstalling(told)))
    .filter(({ cause }) => !STOPPING.has(stageOf(told.machineStatus)) || !OF_STOPPING.has(cause));
  const rest = await Promise.all([serviceCauses(asked, others, deep.length > 0), podCauses(asked, told)]);
  const causes = [...deep, ...rest.flat()].slice(0, MOST_CAUSES);
  return causes.length > 0 ? `${name} reports that ${causes.join('; ')}` : undefined;
}
