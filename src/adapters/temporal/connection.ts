import { existsSync } from 'node:fs';
import type { Client, Connection, TLSConfig } from '@temporalio/client';
import { loadClientConfigProfile, toClientOptions, type ClientConfigProfile } from '@temporalio/envconfig';
import { errorCode } from '../error-code.js';
import type { Environment } from '../home.js';

export interface TemporalSettings {
  /** False where the user set nothing, so that a command can start a server of its own. */
  configured: boolean;
  address: string;
  namespace: string;
  /** For Connection.connect and NativeConnection.connect. It holds the API key: never log it. */
  connectionOptions: { address: string; tls?: TLSConfig | boolean; apiKey?: string; metadata?: Record<string, string> };
}

/** Temporal cannot be used. The message holds no credential, and says what to do. */
export class TemporalError extends Error {
  override readonly name = 'TemporalError';
}

/** The server gave no answer, which waiting may mend. */
export class TemporalUnreachable extends TemporalError {}

const DEFAULT_ADDRESS = 'localhost:7233';
const CONNECT_LIMIT_MS = 10_000;
const CHECK = 'Check the TEMPORAL_* settings, then: temporal operator cluster health';
const GRPC = { notFound: 5, permissionDenied: 7, unauthenticated: 16 };

/** Names that the CLI still reads, and the library does not. */
const OLDER_NAMES: Record<string, string> = {
  TEMPORAL_TLS_CERT: 'TEMPORAL_TLS_CLIENT_CERT_PATH',
  TEMPORAL_TLS_CERT_DATA: 'TEMPORAL_TLS_CLIENT_CERT_DATA',
  TEMPORAL_TLS_KEY: 'TEMPORAL_TLS_CLIENT_KEY_PATH',
  TEMPORAL_TLS_KEY_DATA: 'TEMPORAL_TLS_CLIENT_KEY_DATA',
  TEMPORAL_TLS_CA: 'TEMPORAL_TLS_SERVER_CA_CERT_PATH',
  TEMPORAL_TLS_CA_DATA: 'TEMPORAL_TLS_SERVER_CA_CERT_DATA',
};

/** An empty variable is an unset one: an empty API key would otherwise turn TLS on. */
function variables(env: Environment): Record<string, string> {
  const found: Record<string, string> = {};
  for (const [name, value] of Object.entries(env)) {
    if (!value?.trim()) continue;
    const newer = OLDER_NAMES[name];
    if (newer) found[newer] ??= value.trim();
    // The library turns only the first underscore of a header's name into a dash.
    else found[name.replace(/(?<=^TEMPORAL_GRPC_META_.*)_/g, '-')] = value.trim();
  }
  // The library reads every other word as "off", which would send the API key in the clear.
  const tls = found['TEMPORAL_TLS']?.toLowerCase();
  if (tls && !['true', 'false', '1', '0'].includes(tls)) throw new TemporalError('TEMPORAL_TLS must be true or false.');
  return tls ? { ...found, TEMPORAL_TLS: tls } : found;
}

function loadProfile(overrideEnvVars: Record<string, string>): ClientConfigProfile {
  const { TEMPORAL_CONFIG_FILE: file, TEMPORAL_PROFILE: name } = overrideEnvVars;
  if (file && !existsSync(file)) throw new TemporalError(`TEMPORAL_CONFIG_FILE names ${file}, which does not exist.`);
  const where = file ?? 'temporalio/temporal.toml in the user config folder';
  try {
    return loadClientConfigProfile({ overrideEnvVars });
  } catch (error) {
    // The TOML parser quotes the lines around a fault, and one of them may hold the API key.
    const { name: kind, message, line } = error as Error & { line?: number };
    if (line !== undefined) throw new TemporalError(`${where} is not valid TOML, at line ${line}.`);
    if (message.startsWith('Cannot specify both')) throw new TemporalError(`${message} in the Temporal TLS settings.`);
    // The library trips over a file with no profile in it, which the CLI takes.
    if (kind === 'TypeError' && !name) return loadClientConfigProfile({ overrideEnvVars, disableFile: true });
    const code = errorCode(error);
    if (code) throw new TemporalError(`${where} cannot be read (${code}).`);
    throw new TemporalError(`There is no profile "${name}" in ${where}. See those it has: temporal config list`);
  }
}

function tlsOf(profile: ClientConfigProfile): TLSConfig | boolean | undefined {
  if (Boolean(profile.tls?.clientCert) !== Boolean(profile.tls?.clientKey)) {
    throw new TemporalError('Temporal has a TLS client certificate without its key, or a key alone. Set both.');
  }
  try {
    return toClientOptions(profile).connectionOptions.tls ?? undefined;
  } catch (error) {
    throw new TemporalError(`A certificate or key file for Temporal cannot be read (${errorCode(error)}). ${CHECK}`);
  }
}

/** Reads the environment and the profile as the Temporal CLI does. */
export function temporalSettings(env: Environment): TemporalSettings {
  const given = variables(env);
  const profile = loadProfile(given);
  const { address = DEFAULT_ADDRESS, namespace = 'default', apiKey, grpcMeta: metadata } = profile;
  if (!/^(\[[\da-f:.]+\]|[\w.-]+)(:\d{1,5})?$/i.test(address)) {
    throw new TemporalError('The Temporal address must be host:port, with no scheme. For TLS, set TEMPORAL_TLS=true.');
  }
  const tls = tlsOf(profile);
  return {
    configured: Boolean(profile.address ?? profile.namespace ?? apiKey ?? (tls || given['TEMPORAL_PROFILE'])),
    address,
    namespace,
    connectionOptions: { address, tls, apiKey, metadata },
  };
}

function grpcCode(error: unknown): unknown {
  const { code, cause } = error as { code?: unknown; cause?: unknown };
  return code ?? (cause ? grpcCode(cause) : undefined);
}

function refusal({ address, namespace, connectionOptions }: TemporalSettings, error: unknown): TemporalError {
  const code = grpcCode(error);
  if (code === GRPC.notFound) {
    return new TemporalError(
      `Temporal at ${address} has no namespace "${namespace}". ` +
        `Correct TEMPORAL_NAMESPACE, or run: temporal operator namespace create --namespace ${namespace}`,
    );
  }
  if (code === GRPC.permissionDenied || code === GRPC.unauthenticated) {
    return new TemporalError(`Temporal at ${address} refuses these credentials for "${namespace}". ${CHECK}`);
  }
  const how = connectionOptions.tls ? 'over TLS: it is down, or a certificate is not trusted' : 'without TLS';
  return new TemporalUnreachable(`Temporal at ${address} cannot be reached ${how}. ${CHECK}`);
}

/** Returns once the namespace has answered. The caller ends it with `client.connection.close()`. */
export async function connectClient(settings: TemporalSettings, limitMs = CONNECT_LIMIT_MS): Promise<Client> {
  const { namespace, connectionOptions } = settings;
  // It is slow to load, so a server that is being started does not wait for it.
  const temporal = await import('./client.js');
  let probe: Connection | undefined;
  try {
    // The default interceptor retries a refused connection or credential until the limit.
    probe = temporal.Connection.lazy({ ...connectionOptions, interceptors: [] });
    const { workflowService } = probe;
    await probe.withDeadline(Date.now() + limitMs, () => workflowService.describeNamespace({ namespace }));
  } catch (error) {
    throw refusal(settings, error);
  } finally {
    await probe?.close();
  }
  return new temporal.Client({ connection: temporal.retryingConnection(connectionOptions), namespace });
}
