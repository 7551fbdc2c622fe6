import { existsSync, readFileSync, statSync } from 'node:fs';
import { isIPv4 } from 'node:net';
import { join } from 'node:path';
import { createSecureContext } from 'node:tls';
import { errorCode } from '../../error-code.js';
import { userHome, type Environment } from '../../home.js';
import { misconfigured } from '../problems.js';

/** A value, with the name of the variable that gave it. */
export interface Setting {
  name: string;
  value: string;
}

/** A file is read at each use, since agents and kubelets replace it. */
export type Credential = Setting | { name: string; file: string };

export type Login =
  | { method: 'token'; token: Credential }
  | { method: 'approle'; mount: string; roleId: Credential; secretId: Credential | undefined }
  | { method: 'kubernetes'; mount: string; role: string; jwt: Credential };

export interface KvSettings {
  /** Without a trailing slash. */
  address: string;
  /** The prefix that the user's variables have, for messages. */
  family: 'BAO' | 'VAULT';
  namespace: string | undefined;
  tls: { ca?: string; cert?: string; key?: string; servername?: string };
  login: Login;
  allowHttp: boolean;
  callLimitMs: number;
}

const SERVICE_ACCOUNT_TOKEN = '/var/run/secrets/kubernetes.io/serviceaccount/token';
const CALL_LIMIT_MS = 20_000;

/** BAO_* wins over VAULT_*, and an empty variable is an unset one. */
export function storeSetting(env: Environment, suffix: string): Setting | undefined {
  return [`BAO_${suffix}`, `VAULT_${suffix}`]
    .map((name) => ({ name, value: env[name]?.trim() ?? '' }))
    .find(({ value }) => value !== '');
}

/** trim() takes a byte order mark as well as a line ending. */
function readSettingFile(name: string, file: string): string {
  try {
    // It is read again before every call, which a pipe would block and a device never end.
    if (!statSync(file).isFile()) throw Object.assign(new Error('Not a file.'), { code: 'not a regular file' });
    const bytes = readFileSync(file);
    return bytes.toString(bytes[0] === 0xff && bytes[1] === 0xfe ? 'utf16le' : 'utf8').trim();
  } catch (error) {
    // The path is not shown: the secret itself is often put there by mistake.
    throw misconfigured(
      `The file that ${name} names cannot be read (${errorCode(error)}).`,
      `Set ${name} to the path of a file that this user may read.`,
    );
  }
}

export function readCredential(credential: Credential): string {
  const value = 'file' in credential ? readSettingFile(credential.name, credential.file) : credential.value;
  if (/^[\x20-\x7e]+$/.test(value)) return value;
  throw misconfigured(
    `The credential from ${credential.name} is empty, or is more than one line of ASCII.`,
    'Give the credential alone, with nothing around it.',
  );
}

function credential(env: Environment, suffix: string): Credential | undefined {
  const file = storeSetting(env, `${suffix}_FILE`);
  return storeSetting(env, suffix) ?? (file && { name: file.name, file: file.value });
}

function login(env: Environment, family: string): Login {
  const token = credential(env, 'TOKEN');
  if (token) return { method: 'token', token };
  const mount = storeSetting(env, 'AUTH_MOUNT')?.value.replace(/^\/*(auth\/)?|\/+$/g, '');
  const roleId = credential(env, 'ROLE_ID');
  if (roleId) return { method: 'approle', mount: mount ?? 'approle', roleId, secretId: credential(env, 'SECRET_ID') };
  const role = storeSetting(env, 'KUBERNETES_ROLE')?.value;
  if (role) {
    const fallback = { name: `${family}_KUBERNETES_TOKEN_FILE`, file: SERVICE_ACCOUNT_TOKEN };
    const jwt = credential(env, 'KUBERNETES_TOKEN') ?? fallback;
    return { method: 'kubernetes', mount: mount ?? 'kubernetes', role, jwt };
  }
  const file = join(userHome(env), '.vault-token');
  if (!existsSync(file)) {
    throw misconfigured(
      `${family}_ADDR is set, but no login is, and there is no ${file}.`,
      `Set ${family}_TOKEN, ${family}_TOKEN_FILE, ${family}_ROLE_ID or ${family}_KUBERNETES_ROLE, ` +
        `or run: ${family.toLowerCase()} login`,
    );
  }
  return { method: 'token', token: { name: '~/.vault-token', file } };
}

/** Whether a call to it would cross a network in the clear. */
export function isExposed({ protocol, hostname }: URL): boolean {
  const onThisHost = ['localhost', '[::1]'].includes(hostname) || (isIPv4(hostname) && hostname.startsWith('127.'));
  return protocol !== 'https:' && !onThisHost;
}

function allowHttp(env: Environment): boolean {
  const value = env['FIRSTBOOT_ALLOW_HTTP_STORE']?.trim().toLowerCase() || 'false';
  if (value === 'true' || value === 'false') return value === 'true';
  throw misconfigured('FIRSTBOOT_ALLOW_HTTP_STORE must be true or false.', 'Correct it, or unset it.');
}

function address({ name, value }: Setting, env: Environment): string {
  const url = URL.canParse(value) ? new URL(value) : undefined;
  if (!url || !['http:', 'https:'].includes(url.protocol) || url.username || url.password || url.search || url.hash) {
    throw misconfigured(
      `${name} is not an http or https address, or it holds a password or a query.`,
      'Write it as https://host:8200.',
    );
  }
  if (isExposed(url) && !allowHttp(env)) {
    throw misconfigured(
      `${name} is ${url.origin}, so the login and the cluster's root keys would cross the network unencrypted. Nothing was sent.`,
      'Use https://. If the network itself is encrypted or never leaves this host, set FIRSTBOOT_ALLOW_HTTP_STORE=true.',
    );
  }
  return url.origin + url.pathname.replace(/(\/v1)?\/*$/, '');
}

function pem(env: Environment, suffix: string): string | undefined {
  const setting = storeSetting(env, suffix);
  if (!setting) return undefined;
  const text = readSettingFile(setting.name, setting.value);
  if (text.includes('-----BEGIN ')) return text;
  throw misconfigured(`The file that ${setting.name} names is not PEM.`, 'Give a file with a -----BEGIN line.');
}

function tls(env: Environment, family: string): KvSettings['tls'] {
  const files = { ca: pem(env, 'CACERT'), cert: pem(env, 'CLIENT_CERT'), key: pem(env, 'CLIENT_KEY') };
  try {
    createSecureContext(files);
  } catch (error) {
    throw misconfigured(
      `${family}_CLIENT_CERT and ${family}_CLIENT_KEY cannot be used together (${errorCode(error)}).`,
      'Give a certificate and its unencrypted key.',
    );
  }
  const servername = storeSetting(env, 'TLS_SERVER_NAME')?.value;
  return { ...files, ...(servername && { servername }) };
}

export function kvSettings(env: Environment): KvSettings {
  const given = storeSetting(env, 'ADDR') ?? { name: 'BAO_ADDR', value: '' };
  const family = given.name === 'BAO_ADDR' ? 'BAO' : 'VAULT';
  return {
    address: address(given, env),
    family,
    // An empty BAO_NAMESPACE is the root namespace, as it is for the bao command.
    namespace: (env['BAO_NAMESPACE'] ?? env['VAULT_NAMESPACE'])?.trim() || undefined,
    tls: tls(env, family),
    login: login(env, family),
    allowHttp: allowHttp(env),
    callLimitMs: CALL_LIMIT_MS,
  };
}
