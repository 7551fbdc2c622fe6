// The calls that put another Talos on a node's disk.
import protobuf from 'protobufjs';
import { compareVersions, parseVersion } from '../../domain/config/versions.js';
import { change, type ChangeResult, decodeMessage, failureOf, request } from './change.js';
import { fault } from './faults.js';
import type { GrpcStream } from './grpc-stream.js';
import { lastWordsIn } from './last-words.js';
import type { AuthenticatedTarget } from './port.js';

export type UpgradeFlow = 'legacy' | 'lifecycle';

export interface PullOptions {
  /** `system` for the installer, the kubelet and etcd; `cri` for pods, the control plane's among them. */
  namespace: 'system' | 'cri';
  flow: UpgradeFlow;
}

/** `name` is what the node keeps the image under, which loses a tag beside a digest. The legacy call gives none. */
export type PullResult = ChangeResult<'not-found' | 'registry-denied', { name?: string }>;

export type InstallResult =
  | ChangeResult<'busy' | 'not-pulled' | 'not-installed'>
  /** The installer ran and gave up. It checks `version` and `config` before it writes anything. */
  | { outcome: 'failed'; why: 'version' | 'config' | 'other'; reason: string };

/** The target's time limit covers a whole call, with its pull or install, so it needs minutes. */
export interface UpgradeCalls {
  /** Safe to repeat. Talos retries a registry that does not answer for 20 minutes, which shows as `unknown`. */
  pullImage(target: AuthenticatedTarget, image: string, options: PullOptions): Promise<PullResult>;
  /**
   * The legacy flow. The node pulls, checks etcd unless `force` is set, and replies. Then it drains, whatever the
   * budgets, installs and reboots: into the old version if the install fails. A node that is rebooting, resetting or
   * upgrading accepts the call and drops it.
   */
  upgrade(
    target: AuthenticatedTarget,
    image: string,
    options?: { force?: boolean; powercycle?: boolean },
  ): Promise<ChangeResult<'image' | 'etcd' | 'busy'>>;
  /**
   * The lifecycle flow. Installs a pulled image, by the name that its pull gave, beside the running Talos, with no check of etcd, no drain and no
   * reboot. An install goes on when its caller is gone. A second one before the reboot overwrites the fallback.
   * Given the node's config, the installer's error is quoted, less every value of that config.
   */
  installUpgrade(target: AuthenticatedTarget, image: string, config?: string): Promise<InstallResult>;
  /** Reboots into the other boot slot, with no check and no drain. A second call switches back. */
  rollback(target: AuthenticatedTarget): Promise<ChangeResult<'no-fallback'>>;
}

/** For a node that runs this version. */
export function upgradeFlowOf(talosVersion: string): UpgradeFlow {
  return compareVersions(parseVersion(talosVersion) ?? [0, 0, 0], [1, 13, 0]) < 0 ? 'legacy' : 'lifecycle';
}

const { root } = protobuf.parse(`
  syntax = "proto3";
  message LegacyPull { int32 namespace = 1; string image = 2; }
  message LegacyUpgrade { string image = 1; bool force = 4; int32 rebootMode = 5; }
  message Containerd { int32 driver = 1; int32 namespace = 2; }
  message Pull { Containerd containerd = 1; string image = 3; }
  message Pulled { string name = 1; }
  message Source { string image = 1; }
  message Install { Containerd containerd = 1; Source source = 2; }
  message Installing { Progress progress = 1; }
  message Progress { oneof kind { string message = 1; int32 exitCode = 2; } }
`);
const encode = (type: string, fields: object): Uint8Array => root.lookupType(type).encode(fields).finish();

const NAMESPACES = { system: 1, cri: 2 };
const CRI_DRIVER = 1;

const NOT_FOUND = 'the registry has no such image';
const PULL_REFUSALS = [
  [/^error pulling image/, 'not-found', NOT_FOUND],
  [/401 Unauthorized|403 Forbidden|pull access denied/, 'registry-denied', 'the registry denies it the image'],
] as const;

const UPGRADE_REFUSALS = [
  [/^error validating installer image .*not found/s, 'image', NOT_FOUND],
  [/^error validating installer image/, 'image', 'it cannot pull or run the installer image'],
  [/^error validating etcd for upgrade: etcd member count\(2\)/, 'etcd', 'etcd has two members, and needs both'],
  [/^error validating etcd for upgrade|^failed to create etcd client/, 'etcd', 'not every etcd member is healthy'],
  [/^failed to acquire upgrade mutex/, 'busy', "it cannot take etcd's upgrade lock"],
] as const;

const INSTALL_REFUSALS = [
  [/^another installation\/upgrade is already in progress/, 'busy', 'it is busy with another install'],
  [/^upgrade failed: installer image .* not found in containerd store/, 'not-pulled', 'it has not pulled the image'],
  [/^machine is not installed|^system disk not found/, 'not-installed', 'Talos is not on its disk'],
] as const;

const INSTALLER_ERRORS = [
  [/host version \S+ is (too|denied)/, 'version', 'the installer does not take the version that the node runs'],
  [
    /configuration is invalid|not registered|error loading machine configuration/,
    'config',
    'the installer rejects its config',
  ],
] as const;

const cutShort = { outcome: 'unknown', reason: fault('unreadable').reason } as const;

async function pulled(stream: GrpcStream): Promise<PullResult> {
  let last: Buffer | undefined;
  for await (const messages of stream.messages()) last = messages.at(-1) ?? last;
  const done = last && decodeMessage<{ name: string }>(root.lookupType('Pulled'), last)?.name;
  return failureOf(stream.ending, PULL_REFUSALS) ?? (done ? { outcome: 'accepted', name: done } : cutShort);
}

async function installed(stream: GrpcStream, config: string | undefined): Promise<InstallResult> {
  type Installing = { progress?: { kind?: string; message: string; exitCode: number } | null };
  let exitCode: number | undefined;
  const output: string[] = [];
  for await (const messages of stream.messages()) {
    for (const message of messages) {
      const progress = decodeMessage<Installing>(root.lookupType('Installing'), message)?.progress;
      if (progress?.kind === 'exitCode') exitCode = progress.exitCode;
      if (progress?.kind === 'message') output.push(progress.message);
    }
  }
  if (exitCode === undefined) return failureOf(stream.ending, INSTALL_REFUSALS) ?? cutShort;
  if (exitCode === 0) return { outcome: 'accepted' };
  const [, why = 'other', what = `the installer exited with ${exitCode}`] =
    INSTALLER_ERRORS.find(([words]) => output.some((line) => words.test(line))) ?? [];
  const words = config === undefined ? undefined : lastWordsIn(output, config);
  return { outcome: 'failed', why, reason: words ? `${what} (${words})` : what };
}

export const upgradeCalls: UpgradeCalls = {
  pullImage(target, image, options) {
    const namespace = NAMESPACES[options.namespace];
    if (options.flow === 'legacy')
      return change(target, 'ImagePull', encode('LegacyPull', { namespace, image }), PULL_REFUSALS);
    const containerd = { driver: CRI_DRIVER, namespace };
    return request(target, '/machine.ImageService/Pull', encode('Pull', { containerd, image }), pulled);
  },
  upgrade(target, image, { force, powercycle } = {}) {
    const fields = { image, ...(force && { force }), ...(powercycle && { rebootMode: 1 }) };
    return change(target, 'Upgrade', encode('LegacyUpgrade', fields), UPGRADE_REFUSALS);
  },
  installUpgrade(target, image, config) {
    const fields = { containerd: { driver: CRI_DRIVER, namespace: NAMESPACES.system }, source: { image } };
    return request(target, '/machine.LifecycleService/Upgrade', encode('Install', fields), (stream) =>
      installed(stream, config),
    );
  },
  rollback: (target) =>
    change(target, 'Rollback', new Uint8Array(), [
      [/previous UKI not found|cannot rollback to|^system disk not found/, 'no-fallback', 'it has no other boot slot'],
    ]),
};
