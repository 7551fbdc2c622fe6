import { compareVersions, parseVersion, type Version } from '../../domain/config/versions.js';
import type { ValidationMode } from '../../domain/platform.js';
import { ProblemError } from '../../domain/problems.js';
import type { Spec } from '../../domain/spec/schema.js';
import { sha256 } from '../digest.js';
import { apply } from './apply.js';
import { etcdProgressCalls, type EtcdProgressCalls } from './etcd-progress.js';
import { grpcReader } from './grpc-reader.js';
import { Grpc } from './grpc.js';
import { logCalls, type LogCalls } from './logs.js';
import type {
  Answer,
  ApplyOptions,
  ApplyResult,
  AuthenticatedTarget,
  BootstrapResult,
  HealthRequest,
  HealthResult,
  NodeReader,
  Target,
  Validation,
} from './port.js';
import { removalCalls, type RemovalCalls } from './removal.js';
import { serviceCalls, type ServiceCalls } from './services.js';
import { snapshotCalls, type SnapshotCalls } from './snapshots.js';
import { INSTALL_TALOSCTL, Talosctl, targetArguments } from './talosctl.js';
import { upgradeCalls, type UpgradeCalls } from './upgrades.js';
import { bootstrapResultOf, healthCheckOf, healthResultOf, validationOf } from './verdicts.js';

const OLDEST_TALOSCTL: Version = [1, 12, 0];
const OFFLINE_TIMEOUT_MS = 60_000;
const MOST_REMEMBERED = 20_000;

export interface TalosOptions {
  /** A name on PATH, or a path. */
  talosctl?: string;
}

function healthFlags({ controlPlanes, workers, waitMs }: HealthRequest): string[] {
  return [
    `--control-plane-nodes=${controlPlanes.join(',')}`,
    ...(workers.length > 0 ? [`--worker-nodes=${workers.join(',')}`] : []),
    `--wait-timeout=${Math.ceil(waitMs)}ms`,
  ];
}

async function clientVersion(talosctl: Talosctl): Promise<string> {
  const exit = await talosctl.run(['version', '--client'], { lane: 'tool', timeoutMs: OFFLINE_TIMEOUT_MS });
  const tag = exit.ok ? /\bv\d+\.\d+\.\d+(-(alpha|beta|rc)\.\d+)?/.exec(exit.value.stdout)?.[0] : undefined;
  const version = parseVersion(tag);
  if (tag && version && compareVersions(version, OLDEST_TALOSCTL) >= 0) return tag;
  const found = tag ? `is ${tag}` : 'does not tell its version';
  throw new ProblemError({
    type: 'ToolMissing',
    message: `talosctl ${found}, and firstboot needs v${OLDEST_TALOSCTL.join('.')} or newer.`,
    next: INSTALL_TALOSCTL,
  });
}

export function createTalos(options: TalosOptions = {}): Talos {
  const talosctl = new Talosctl(options.talosctl ?? 'talosctl');
  const grpc = new Grpc();
  let tool: string | undefined;
  /** Configs that passed, by digest. `up` asks for its plan and again for its run, and only the tool can change. */
  const valid = new Set<string>();
  return {
    ...grpcReader(grpc),
    ...etcdProgressCalls(grpc),
    ...serviceCalls(grpc),
    ...logCalls(grpc),
    ...snapshotCalls,
    ...removalCalls,
    ...upgradeCalls,
    async checkTool() {
      tool = await clientVersion(talosctl);
      return tool;
    },
    async validate(config, { mode = 'metal', ...call }) {
      const key = tool && `${tool} ${mode} ${sha256(config)}`;
      if (key && valid.has(key)) return { verdict: 'valid' };
      const args = ['validate', '--config', { secret: config }, `--mode=${mode}`];
      const validation = validationOf(await talosctl.run(args, { ...call, timeoutMs: OFFLINE_TIMEOUT_MS }), config);
      if (valid.size >= MOST_REMEMBERED) valid.clear();
      if (key && validation.verdict === 'valid') valid.add(key);
      return validation;
    },
    apply,
    async bootstrap(target) {
      return bootstrapResultOf(
        await talosctl.run(['bootstrap', ...targetArguments(target)], { ...target, skipQueue: true }),
      );
    },
    async reboot(target, mode = 'default') {
      const answer = await talosctl.ask(target, ['reboot', '--wait=false', `--mode=${mode}`], () => true);
      return answer.ok ? { ok: true, value: undefined } : answer;
    },
    kubeconfig: (target) => talosctl.ask(target, ['kubeconfig', '-', '--merge=false'], (stdout) => stdout || undefined),
    async health(target, request) {
      const exit = await talosctl.run(['health', ...healthFlags(request), ...targetArguments(target)], {
        ...target,
        timeoutMs: request.waitMs + target.timeoutMs,
        onStderrLine(line) {
          const check = /: (\.\.\.|OK|SKIP)$/.test(line) ? undefined : healthCheckOf(line);
          if (check) request.onWaiting?.(check);
        },
      });
      return healthResultOf(exit);
    },
  };
}

/** A method throws only the signal's reason, ToolMissing, or what the caller's own stream throws. */
export interface Talos
  extends NodeReader, EtcdProgressCalls, ServiceCalls, LogCalls, SnapshotCalls, RemovalCalls, UpgradeCalls {
  /** The client's version. Throws ToolMissing if it is missing or too old. */
  checkTool(): Promise<string>;
  validate(config: string, call: Pick<Target, 'lane' | 'signal'> & { mode?: ValidationMode }): Promise<Validation>;
  apply(target: Target, config: string, options: ApplyOptions): Promise<ApplyResult>;
  /** Starts at once, ahead of any queue, since the permission to call it ages. */
  bootstrap(target: AuthenticatedTarget): Promise<BootstrapResult>;
  reboot(target: AuthenticatedTarget, mode?: Spec['roll']['rebootMode']): Promise<Answer<void>>;
  /** A new admin kubeconfig, which is a secret. */
  kubeconfig(target: AuthenticatedTarget): Promise<Answer<string>>;
  health(target: AuthenticatedTarget, request: HealthRequest): Promise<HealthResult>;
}
