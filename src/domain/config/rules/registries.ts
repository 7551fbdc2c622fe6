// Registries and certificates. Talos looks a registry up by the very text of its host, and says nothing of an entry
// that it never finds.
import type { Mirror } from '../registries.js';
import type { Setting } from '../setting.js';
import { type Fault, rule, shown, when } from './rule.js';

const HOST = /^([a-z0-9-]+\.)*[a-z0-9-]+(:\d+)?$/;
const titleOf = (name: string): string =>
  shown(name, /^(https?:\/\/)?(\*|[a-z0-9*-]+(\.[a-z0-9-]+)+)[\w:/.-]*$/, 'a registry');
const placeOf = ({ field, value }: Setting): Setting => ({ field, value });

function partsOf(url: string): { scheme: string; host: string; path: string } | undefined {
  const [, scheme = '', host, path = ''] = /^(https?):\/\/(?:[^/@]*@)?([^/?#]+)([^?#]*)/i.exec(url) ?? [];
  return host === undefined ? undefined : { scheme: scheme.toLowerCase(), host, path: path.replace(/\/+$/, '') };
}

const endpointsOf = (mirrors: readonly Mirror[]): NonNullable<ReturnType<typeof partsOf>>[] =>
  mirrors.flatMap(({ endpoints }) => endpoints.flatMap(({ url }) => partsOf(url) ?? []));

const badEndpoint = rule('registry-endpoint', 'confirm', ({ settings: { registries } }) =>
  registries.mirrors.flatMap((mirror) =>
    mirror.endpoints.flatMap(({ url, overridePath }): Fault[] => {
      const parts = partsOf(url);
      const fault = (what: string, remedy: string, unsure = false): Fault[] => [
        { what: `has a mirror of ${titleOf(mirror.value)} ${what}`, remedy, unsure, ...placeOf(mirror) },
      ];
      if (!parts) return fault('with no https:// or http://, so no image comes from it', 'Write the whole URL');
      if (parts.scheme === 'http' && registries.tls.some(({ value }) => value === parts.host))
        return fault(
          'over http:// that also has TLS settings, on which Talos fails its own pulls',
          'Take out one of the two',
        );
      // A proxy in front of the mirror may put the path right.
      if (overridePath && !/\/v2(\/|$)/.test(parts.path))
        return fault(
          'with overridePath and no /v2 in its path, where a registry answers',
          'Write /v2/<project>, or take overridePath out',
          true,
        );
      return !overridePath && /^\/v2\/(?!(.*\/)?v2$)/.test(parts.path)
        ? fault('whose path begins with /v2, and Talos adds another', 'Set overridePath: true', true)
        : [];
    }),
  ),
);

const unusedEntry = rule('registry-unmatched', 'warn', ({ settings: { registries } }) => {
  const { mirrors, tls, logins } = registries;
  const hosts = new Set(endpointsOf(mirrors).map(({ host }) => host));
  const entries = [
    ...mirrors.filter(({ value }) => value !== '*').map((it) => ['a mirror', it] as const),
    ...tls.filter(({ value }) => value !== '*').map((it) => ['TLS settings', it] as const),
    ...logins.map((it) => ['a login', it] as const),
  ];
  return entries.flatMap(([kind, entry]): Fault[] => {
    const { value: name } = entry;
    const fault = (why: string, remedy: string): Fault[] => [
      { what: `has ${kind} for ${titleOf(name)}, ${why}`, remedy, ...placeOf(entry) },
    ];
    if (/[/*\s]/.test(name))
      return fault('which matches no image', 'Name only the host and its port, with no scheme, path or wildcard');
    if (kind === 'a mirror' || hosts.has(name)) return [];
    const isCovered = (host: string): boolean =>
      (kind === 'a login' ? logins : tls).some(({ value }) => value === host);
    const withPort = [...hosts].find((host) => host.startsWith(`${name}:`) && !isCovered(host));
    const only = endpointsOf(mirrors.filter(({ value, skipFallback }) => value === name && skipFallback));
    const dialled = withPort ?? (only.some(({ host }) => isCovered(host)) ? undefined : only[0]?.host);
    return dialled === undefined
      ? []
      : fault(
          `but the mirror is dialled as ${shown(dialled, HOST, 'another host')}`,
          "Name the mirror's host, with its port",
        );
  });
});

const wildcardTls = rule('registry-tls-wildcard', 'refuse', ({ settings: { registries } }) =>
  registries.tls.flatMap((tls) =>
    when(tls.value === '*' && !tls.isEmpty && !registries.mirrors.some(({ value }) => value === '*'), {
      what: 'has TLS settings for the registry "*", on which Talos fails to write the settings of all registries',
      remedy: 'Name each host, or put the CA in a TrustedRootsConfig',
      ...placeOf(tls),
    }),
  ),
);

const badLogin = rule('registry-login', 'confirm', ({ settings }) =>
  settings.registries.logins.flatMap((login) =>
    when(!login.isUsable, {
      what: `has a login for ${titleOf(login.value)} with no user or token in it, so a pull that needs it fails`,
      remedy: 'Give it a username and a password, or an auth that is base64 of user:password',
      ...placeOf(login),
    }),
  ),
);

const badCertificate = rule('certificate-unreadable', 'confirm', ({ settings }) => [
  ...settings.unreadableRoots.map((root) => ({
    what: 'has trusted roots with no PEM certificate in them, so Talos trusts nothing more',
    remedy: 'Write the PEM itself after "certificates: |", not base64 or a path, with each line indented alike',
    ...root,
  })),
  ...settings.registries.tls.flatMap((tls) =>
    when(tls.hasReadableCa === false, {
      what: `has a CA for ${titleOf(tls.value)} that is not a PEM certificate, so no pull from it is trusted`,
      remedy: 'In machine.registries write the PEM in base64, once. In a RegistryTLSConfig write it as it is',
      ...placeOf(tls),
    }),
  ),
]);

const NAME_OR_ADDRESS = /^((\*\.)?[\w.-]+|[\da-f.]*:[\da-f.]*:[\da-f:.]*)$/i;

const badName = rule('certificate-name', 'warn', ({ settings }) =>
  settings.certificateNames.flatMap((name) =>
    when(!NAME_OR_ADDRESS.test(name.value), {
      what: `has ${shown(name.value, /^(https?:\/\/)?[a-z0-9-]+(\.[a-z0-9-]+)+[:/]?\d*\/?$/, 'an entry')} among a certificate's names, which no client matches`,
      remedy: 'Write one bare name or address in each entry, with no scheme, port or prefix length',
      ...name,
    }),
  ),
);

export const REGISTRY_RULES = [badEndpoint, unusedEntry, wildcardTls, badLogin, badCertificate, badName];
