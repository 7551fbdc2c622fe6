// What a run of talosctl proves, for the commands that answer on stderr.
import { addressWithin } from '../../domain/address.js';
import { fault, faultOfStderr, statusIn } from './faults.js';
import type { Answer, BootstrapResult, HealthCheck, HealthResult, Validation } from './port.js';
import { scrubReasons } from './scrub.js';

export interface Exit {
  code: number;
  stdout: string;
  stderr: string;
}

export function validationOf(run: Answer<Exit>, config: string): Validation {
  if (!run.ok) return { verdict: 'none', reason: run.reason };
  const { code, stdout, stderr } = run.value;
  if (code === 0) {
    return /is valid for \w+ mode/.test(stdout + stderr)
      ? { verdict: 'valid' }
      : { verdict: 'none', reason: fault('unreadable').reason };
  }
  if (code !== 1 || stderr.trim() === '') return { verdict: 'none', reason: fault('interrupted').reason };
  const kind = /"([A-Z][A-Za-z0-9]{0,59})" "v\w+": not registered/.exec(stderr)?.[1];
  return kind ? { verdict: 'unknown-kind', kind } : { verdict: 'invalid', reasons: scrubReasons(stderr, config) };
}

export const BOOTSTRAP_ANSWERS: [RegExp, BootstrapResult][] = [
  [/^bootstrap is not available yet/, { outcome: 'not-yet', reason: 'bootstrap is not available yet' }],
  [/^time is not in sync yet/, { outcome: 'not-yet', reason: 'its clock is waiting for time sync' }],
  [/^machine type is not set/, { outcome: 'not-yet', reason: 'it has not loaded its config yet' }],
  [/^bootstrap is not allowed during unattended install/, { outcome: 'not-yet', reason: 'it is still installing' }],
  [/^etcd data directory is not empty/, { outcome: 'exists', reason: 'its etcd directory is not empty' }],
  [
    /^bootstrap (can only be performed|is only available) on/,
    { outcome: 'refused', reason: 'it is not a control plane' },
  ],
  [/^etcd is not configured/, { outcome: 'refused', reason: 'its config has no etcd CA' }],
  [/^not authorized/, { outcome: 'refused', reason: fault('denied').reason }],
];

export function bootstrapResultOf(run: Answer<Exit>): BootstrapResult {
  if (!run.ok) return { outcome: 'unknown', reason: run.reason };
  if (run.value.code === 0) return { outcome: 'accepted', reason: 'it accepted the call' };
  const message = statusIn(run.value.stderr)?.message ?? '';
  const known = BOOTSTRAP_ANSWERS.find(([pattern]) => pattern.test(message))?.[1];
  return known ?? { outcome: 'unknown', reason: faultOfStderr(run.value.stderr).reason };
}

const HEALTH_CHECKS = [
  'etcd to be healthy',
  'etcd members to be consistent across nodes',
  'etcd members to be control plane nodes',
  'apid to be ready',
  'all nodes memory sizes',
  'all nodes disk sizes',
  'no diagnostics',
  'kubelet to be healthy',
  'all nodes to finish boot sequence',
  'all k8s nodes to report',
  'all control plane static pods to be running',
  'all control plane components to be ready',
  'all k8s nodes to report ready',
  'kube-proxy to report ready',
  'coredns to report ready',
  'all k8s nodes to report schedulable',
];

/** The check that a `waiting for` entry, which may span lines, is about. */
export function healthCheckOf(entry: string): HealthCheck | undefined {
  const [, name, reason = ''] = /^waiting for ([^:\n]+): (.*)/s.exec(entry) ?? [];
  if (name === undefined) return undefined;
  const words = reason.match(/[\w.:-]+/g) ?? [];
  return {
    check: HEALTH_CHECKS.find((known) => known === name) ?? 'a check that this firstboot does not know',
    mentions: [...new Set(words.map((word) => word.replace(/:$/, '')).map((word) => addressWithin(word) ?? word))],
  };
}

export function healthResultOf(run: Answer<Exit>): HealthResult {
  if (!run.ok) return { verdict: 'none', reason: run.reason };
  const { code, stderr } = run.value;
  if (code === 0) {
    const finished = /^waiting for all k8s nodes to report schedulable: OK$/m.test(stderr);
    return finished ? { verdict: 'healthy' } : { verdict: 'none', reason: fault('interrupted').reason };
  }
  const lines = stderr.trimEnd().split('\n');
  const finalError = lines.pop() ?? '';
  const lastEntry = lines
    .slice(
      Math.max(
        0,
        lines.findLastIndex((line) => line.startsWith('waiting for ')),
      ),
    )
    .join('\n');
  const check = healthCheckOf(lastEntry);
  if (!check || finalError.startsWith('waiting for ') || statusIn(finalError)?.code !== 'DeadlineExceeded') {
    return { verdict: 'none', reason: faultOfStderr(check ? finalError : stderr).reason };
  }
  if (lastEntry.includes('PermissionDenied')) return { verdict: 'none', reason: fault('denied').reason };
  // A check that has not reported a reason has not failed: time ran out while it was being made.
  if (/: (\.\.\.|OK|SKIP)$/.test(lastEntry))
    return { verdict: 'none', reason: `time ran out while checking ${check.check}` };
  return { verdict: 'unhealthy', ...check };
}
