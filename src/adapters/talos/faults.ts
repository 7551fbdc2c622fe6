import type { Fault, FaultKind } from './port.js';

const REASONS: Record<FaultKind, string> = {
  refused: 'connection refused',
  silent: 'no answer',
  dropped: 'the connection was dropped',
  'unknown-authority': "its certificate is not from this cluster's CA",
  'wrong-name': 'its certificate does not cover this address',
  'server-certificate-dates': 'its certificate has expired or is not valid yet, so one of the clocks is wrong',
  'certificate-required': 'it requires a client certificate',
  'client-rejected': "it rejects the talosconfig's certificate",
  'fingerprint-mismatch': 'its certificate is not the one that was checked',
  denied: "the talosconfig's role is not authorized",
  'not-found': 'not found',
  unimplemented: 'it does not serve this call in its present state',
  interrupted: 'talosctl was interrupted',
  unreadable: 'its answer was cut short or unexpected',
  other: 'the call failed',
};

export function fault(kind: FaultKind, detail?: string): Fault {
  return { ok: false, kind, reason: detail ? `${REASONS[kind]} (${detail})` : REASONS[kind] };
}

/** By their numbers. */
export const GRPC_CODES = [
  'OK',
  'Canceled',
  'Unknown',
  'InvalidArgument',
  'DeadlineExceeded',
  'NotFound',
  'AlreadyExists',
  'PermissionDenied',
  'ResourceExhausted',
  'FailedPrecondition',
  'Aborted',
  'OutOfRange',
  'Unimplemented',
  'Internal',
  'Unavailable',
  'DataLoss',
  'Unauthenticated',
] as const;

export type GrpcCode = (typeof GRPC_CODES)[number];

/** The first gRPC status in talosctl's stderr. Its message can quote a config: match on it, and never show it. */
export function statusIn(stderr: string): { code: GrpcCode; message: string } | undefined {
  const [, name, message = ''] = /code = (\w+) desc = (.*)/.exec(stderr) ?? [];
  const code = GRPC_CODES.find((known) => known === name);
  return code && { code, message };
}

const TRANSPORT: [RegExp, FaultKind][] = [
  [/certificate signed by unknown authority/, 'unknown-authority'],
  [/x509: certificate (is valid for|is not valid for any names)|x509: cannot validate certificate for/, 'wrong-name'],
  [/x509: certificate has expired or is not yet valid/, 'server-certificate-dates'],
  [/tls: certificate required/, 'certificate-required'],
  [/remote error: tls: /, 'client-rejected'],
  [/connection refused/, 'refused'],
  [/i\/o timeout|no route to host|network is unreachable|context deadline exceeded/, 'silent'],
];

export function faultOfStatus(code: GrpcCode, message: string): Fault {
  switch (code) {
    case 'Unavailable':
      return fault(TRANSPORT.find(([pattern]) => pattern.test(message))?.[1] ?? 'dropped');
    case 'PermissionDenied':
      return /no request forwarding/.test(message) ? fault('wrong-name') : fault('denied');
    case 'NotFound':
      return fault('not-found');
    case 'Unimplemented':
      return fault('unimplemented');
    case 'Canceled':
      return fault('interrupted');
    case 'DeadlineExceeded':
      return fault('silent');
    default:
      return fault('other', /etcdserver: no leader/.test(message) ? 'etcd has no leader' : code);
  }
}

export function faultOfStderr(stderr: string): Fault {
  const status = statusIn(stderr);
  return status ? faultOfStatus(status.code, status.message) : fault('other');
}
