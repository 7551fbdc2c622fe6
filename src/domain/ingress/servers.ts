// Only one of Caddy's servers may listen on an address, so routes join the server that is there.
import { canonicalAddress } from '../address.js';
import { at, isMap, listAt } from '../config/tree.js';
import { ProblemError } from '../problems.js';
import { type Json, setAt, sharedId, textsAt } from './entries.js';
import { parseListen, portOf } from './names.js';

export type Scheme = 'http' | 'https';

const SERVERS = ['apps', 'http', 'servers'];

export function serversOf(config: unknown): [name: string, server: Json][] {
  const servers = at(config, SERVERS.join('.'));
  return Object.entries(isMap(servers) ? servers : {}).filter((pair): pair is [string, Json] => isMap(pair[1]));
}

/** The port that this Caddy takes for the standard one. */
export function standardPort(config: Json, scheme: Scheme): number {
  return Number(at(config, `apps.http.${scheme}_port`)) || (scheme === 'http' ? 80 : 443);
}

const anyAsEmpty = (address: string): string => (address === '0.0.0.0' || address === '::' ? '' : address);

function socketsOf(server: Json): { address: string; from: number; to: number }[] {
  return textsAt(server, 'listen').flatMap((text) => {
    const [, host, from, to] = /^(?:tcp[46]?\/)?([^/]*):(\d+)(?:-(\d+))?$/.exec(text) ?? [];
    if (host === undefined) return [];
    const address = host === 'localhost' ? '127.0.0.1' : anyAsEmpty(canonicalAddress(host) ?? host);
    return { address, from: Number(from), to: Number(to ?? from) };
  });
}

/** To Caddy, a Unix socket or a descriptor is another port. */
function listensOnlyOn(server: Json, port: number): boolean {
  const onPort = socketsOf(server).filter(({ from, to }) => from === port && to === port);
  return onPort.length === listAt(server, 'listen').length;
}

/** Whether a route with a host matcher makes Caddy get a certificate for that host, and turn TLS on for the server. */
export function hostsTurnTlsOn(config: Json, server: Json): boolean {
  return at(server, 'automatic_https.disable') !== true && !listensOnlyOn(server, standardPort(config, 'http'));
}

function servesTls(config: Json, server: Json, port: number): boolean {
  if (port === standardPort(config, 'http')) return false;
  if (listAt(server, 'tls_connection_policies').length > 0) return true;
  if (!hostsTurnTlsOn(config, server)) return false;
  const skipped = textsAt(server, 'automatic_https.skip');
  const hosts = listAt(server, 'routes').flatMap((route) =>
    listAt(route, 'match').flatMap((set) => textsAt(set, 'host')),
  );
  return listensOnlyOn(server, standardPort(config, 'https')) || hosts.some((host) => !skipped.includes(host));
}

function socketsOn(config: Json, listen: string): { server: Json; address: string }[] {
  const port = portOf(listen);
  return serversOf(config).flatMap(([, server]) =>
    socketsOf(server).flatMap(({ address, from, to }) => (from <= port && port <= to ? { server, address } : [])),
  );
}

export function findServer(config: Json, listen: string): Json | undefined {
  const wanted = anyAsEmpty(parseListen(listen)?.address ?? '');
  return socketsOn(config, listen).find(({ address }) => address === wanted)?.server;
}

/** The server for a listen address, which is added to the config if there is none. */
export function serverFor(config: Json, scheme: Scheme, listen: string): Json {
  const port = portOf(listen);
  const refusal = (evidence: string, advice: string): ProblemError =>
    new ProblemError({
      type: 'IngressRefused',
      message: `ingress.${scheme}Listen is ${listen}, but ${evidence}. Caddy was left as it is.`,
      next: `Set ingress.${scheme}Listen to ${advice}, then run: firstboot ingress`,
    });
  if (scheme === 'https' && port === standardPort(config, 'http'))
    throw refusal('Caddy serves no TLS on its HTTP port', 'another port');
  const found = findServer(config, listen);
  if (found) {
    if (servesTls(config, found, port) === (scheme === 'https')) return found;
    throw refusal(
      `the server that Caddy has there speaks ${scheme === 'https' ? 'plain HTTP' : 'TLS'}`,
      'another port',
    );
  }
  // Joining that server would publish the routes more widely than asked, and one beside it would take its traffic.
  if (socketsOn(config, listen).some(({ address }) => address === '')) {
    throw refusal('a server in Caddy has that port on every interface', `":${port}" or to another port`);
  }
  // Certificates and redirects are spelled out, so Caddy need not open a port of its own choosing for them.
  const server = { '@id': sharedId(`server:${listen}`), listen: [listen], automatic_https: { disable: true } };
  const taken = new Set(serversOf(config).map(([name]) => name));
  let name = `firstboot-${port}`;
  while (taken.has(name)) name += '+';
  setAt(config, [...SERVERS, name], server);
  return server;
}

export function removeServer(config: Json, name: string): void {
  setAt(config, [...SERVERS, name], undefined);
}
