import { parseConfig, type Config } from '../config.js';
import { fields, type Fields } from '../data.js';
import { sha256 } from '../digest.js';
import type { Machine } from '../machine.js';
import { configDiff, needsReboot } from './config-change.js';
import { milliseconds } from './messages.js';
import { ADMIN, type Method } from './method.js';
import { Status } from './status.js';
import { validate } from './validate.js';

const MODES = ['reboot', 'auto', 'no-reboot', 'staged', 'try'] as const;
type Mode = (typeof MODES)[number];

const modeOf = (request: Fields): Mode => MODES[Number(request['mode'] ?? 0)] ?? 'auto';
const bytesOf = (request: Fields): Buffer => Buffer.from((request['data'] as Uint8Array | undefined) ?? []);

function load(machine: Machine, request: Fields): Config {
  let config: Config;
  try {
    config = parseConfig(bytesOf(request).toString());
  } catch (error) {
    const { message } = error as Error;
    const early = machine.phase === 'maintenance' && machine.version === '1.12';
    throw early ? new Status('Unknown', `failed to parse config: ${message}`) : new Status('InvalidArgument', message);
  }
  validate(machine, config);
  return config;
}

function applyInMaintenance112(machine: Machine, request: Fields): Fields {
  const mode = modeOf(request);
  if (mode === 'no-reboot' || mode === 'staged') {
    throw new Status('Unimplemented', `apply configuration --mode='${mode}' is not supported in maintenance mode`);
  }
  const config = load(machine, request);
  if (request['dryRun']) {
    return { details: 'Dry run summary:\nNode is running in maintenance mode and does not have a config yet.' };
  }
  machine.leaveMaintenance(config);
  return {};
}

/** The mode that a request comes to, and Talos's words for it. */
function decide(machine: Machine, asked: Mode, config: Config, tryMs: number): [Mode, string] {
  const live = machine.config;
  if (asked === 'reboot' && machine.version === '1.14') {
    throw new Status('Unimplemented', 'the REBOOT mode is not supported, please use AUTO or NO_REBOOT modes instead');
  }
  if (asked === 'staged') return [asked, 'Staged configuration to be applied after the next reboot'];
  if (asked === 'reboot' && live) return [asked, 'Applied configuration with a reboot'];
  if (live && machine.version !== '1.14' && needsReboot(live, config)) {
    const reason = `this config change can't be applied in immediate mode\ndiff:\n${configDiff(live, config)}`;
    if (asked !== 'auto') throw new Status('InvalidArgument', reason);
    return ['reboot', `Applied configuration with a reboot: ${reason}`];
  }
  const details = 'Applied configuration without a reboot';
  if (asked !== 'try') return ['no-reboot', details];
  const timeout = tryMs < 60_000 ? `${tryMs / 1000}s` : `${Math.floor(tryMs / 60_000)}m${(tryMs % 60_000) / 1000}s`;
  return [
    asked,
    `${details}\nThe config is applied in 'try' mode and will be automatically reverted back in ${timeout}`,
  ];
}

function apply(machine: Machine, request: Fields): Fields {
  if (machine.shuttingDown && machine.version === '1.13') {
    throw new Status(
      'FailedPrecondition',
      'configuration was already applied and node is rebooting, ' +
        'cannot apply more configuration changes until next reboot',
    );
  }
  if (modeOf(request) !== 'try') machine.cancelRollback?.();
  const config = load(machine, request);
  const previous = machine.config;
  const tryMs = milliseconds(fields(request, 'tryTimeout')) || 60_000;
  const [mode, details] = decide(machine, modeOf(request), config, tryMs);
  const reply = { mode: MODES.indexOf(mode), details };
  if (request['dryRun']) {
    const diff = configDiff(previous, config) || 'No changes.';
    return { ...reply, details: `Dry run summary:\n${details} (skipped in dry-run).\nConfig diff:\n\n${diff}` };
  }
  if (!previous) {
    if (mode !== 'staged') machine.leaveMaintenance(config);
    return reply;
  }
  if (mode !== 'try') machine.save(config);
  // This reboot is not refused in a container. It ends the container, and only its runtime can start it again.
  if (mode === 'reboot')
    machine.shutDown(() => (machine.mode === 'container' ? machine.halt('off', true) : machine.reboot(true, 'kexec')));
  if (mode === 'reboot' || mode === 'staged') return reply;
  if (mode === 'try') {
    machine.cancelRollback?.();
    machine.cancelRollback = machine.deadline(tryMs, () => {
      machine.activate(previous);
      machine.record('rolled-back');
    });
  }
  machine.activate(config);
  machine.record('config-changed');
  return reply;
}

export const applyConfiguration: Method = {
  name: 'ApplyConfiguration',
  shape: 'enveloped',
  request: 'ChangeRequest',
  reply: 'ApplyReply',
  roles: ADMIN,
  inMaintenance: () => true,
  describe(request) {
    const bytes = bytesOf(request);
    const dryRun = request['dryRun'] === true;
    return {
      changing: !dryRun,
      dryRun,
      mode: modeOf(request),
      sha256: sha256(bytes),
      digest: sha256(bytes.toString().trimEnd()),
    };
  },
  handle({ machine, request, send }) {
    const early = machine.phase === 'maintenance' && machine.version === '1.12';
    send(early ? applyInMaintenance112(machine, request) : apply(machine, request));
  },
};
