// Mirrors, TLS settings and logins of registries, from machine.registries and from the documents alike.
import { type Setting, valuesAt } from './setting.js';
import { at, documentsOfKind, isMap, listAt, textAt } from './tree.js';

/** In each of these, `value` is the registry's name. */
export interface Mirror extends Setting {
  endpoints: { url: string; overridePath: boolean }[];
  skipFallback: boolean;
}

export interface RegistryTls extends Setting {
  isEmpty: boolean;
  /** Undefined where it has no CA. */
  hasReadableCa: boolean | undefined;
}

export interface Login extends Setting {
  isUsable: boolean;
}

export interface Registries {
  mirrors: Mirror[];
  tls: RegistryTls[];
  logins: Login[];
}

/** Go takes a certificate only where its first and last lines are lines of their own. */
export function hasCertificate(pem: string): boolean {
  return /^-----BEGIN CERTIFICATE-----[ \t\r]*\n[^-]+\n-----END CERTIFICATE-----/m.test(pem);
}

function decoded(base64: string): string {
  try {
    return atob(base64);
  } catch {
    return '';
  }
}

function tlsOf(place: Setting, tls: unknown, ca: string | undefined): RegistryTls {
  const isEmpty = ca === undefined && !at(tls, 'clientIdentity') && at(tls, 'insecureSkipVerify') !== true;
  return { ...place, isEmpty, hasReadableCa: ca === undefined ? undefined : hasCertificate(ca) };
}

function loginOf(place: Setting, login: unknown): Login {
  const isUsable = (textAt(login, 'username') ?? textAt(login, 'identityToken')) !== undefined;
  return { ...place, isUsable: isUsable || decoded(textAt(login, 'auth') ?? '').includes(':') };
}

export function registriesOf(documents: readonly unknown[]): Registries {
  const inMap = (field: string): [Setting, unknown][] =>
    valuesAt(documents, field)
      .filter(isMap)
      .flatMap(Object.entries)
      .map(([value, it]) => [{ field, value }, it]);
  const ofKind = (kind: string): [Setting, unknown][] =>
    documentsOfKind(documents, kind).map((it) => [{ field: `${kind}.name`, value: textAt(it, 'name') ?? '' }, it]);
  const configs = inMap('machine.registries.config');
  return {
    mirrors: [...inMap('machine.registries.mirrors'), ...ofKind('RegistryMirrorConfig')].map(([place, mirror]) => ({
      ...place,
      endpoints: listAt(mirror, 'endpoints').map((it) => ({
        url: typeof it === 'string' ? it : (textAt(it, 'url') ?? ''),
        overridePath: at(typeof it === 'string' ? mirror : it, 'overridePath') === true,
      })),
      skipFallback: at(mirror, 'skipFallback') === true,
    })),
    tls: [
      ...configs.flatMap(([place, config]) => {
        const [tls, ca] = [at(config, 'tls'), textAt(config, 'tls.ca')];
        return isMap(tls) ? [tlsOf(place, tls, ca && decoded(ca))] : [];
      }),
      ...ofKind('RegistryTLSConfig').map(([place, tls]) => tlsOf(place, tls, textAt(tls, 'ca'))),
    ],
    logins: [...configs.map(([place, it]) => [place, at(it, 'auth')] as const), ...ofKind('RegistryAuthConfig')]
      .filter(([, login]) => isMap(login))
      .map(([place, login]) => loginOf(place, login)),
  };
}
