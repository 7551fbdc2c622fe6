import type { X509Certificate } from 'node:crypto';
import { stringify } from 'yaml';
import { at, listAt, textAt } from '../../domain/config/tree.js';
import { parseSecretYaml } from '../yaml.js';
import { certificatesIn, isKeyOf, isSignedBy, toBase64, toPem } from './certificates.js';

/** The current context of a kubeconfig. Only embedded certificates count: no file is read, and no plugin is run. */
export interface Kubeconfig {
  context: string;
  clusterName: string;
  server: string;
  ca: string;
  crt: string;
  key: string;
  authorities: X509Certificate[];
  client: X509Certificate;
}

/** Text in place of a result says what is wrong, and is safe to show. */
export function parseKubeconfig(text: string): Kubeconfig | string {
  const yaml = parseSecretYaml(text);
  if (!yaml.parsed) return `is not YAML (${yaml.where})`;
  const [document] = yaml.documents;
  const named = (kind: string, name: string | undefined): unknown =>
    at(
      listAt(document, `${kind}s`).find((entry) => textAt(entry, 'name') === name),
      kind,
    );
  const context = textAt(document, 'current-context');
  const clusterName = textAt(named('context', context), 'cluster');
  if (context === undefined || clusterName === undefined) return 'has no current context';
  const cluster = named('cluster', clusterName);
  const user = named('user', textAt(named('context', context), 'user'));
  const server = textAt(cluster, 'server') ?? '';
  const url = URL.canParse(server) ? new URL(server) : undefined;
  if (url?.protocol !== 'https:' || url.username || url.password) return 'has no plain https server address';
  const ca = toPem(textAt(cluster, 'certificate-authority-data') ?? '');
  const crt = toPem(textAt(user, 'client-certificate-data') ?? '');
  const key = toPem(textAt(user, 'client-key-data') ?? '');
  const authorities = certificatesIn(ca);
  const [client] = certificatesIn(crt);
  if (authorities.length === 0 || !client) return 'has no embedded CA or no embedded client certificate';
  if (!isKeyOf(client, key)) return 'has a key that does not belong to its certificate';
  if (!isSignedBy(client, authorities)) return 'has a client certificate that its CA did not sign';
  return { context, clusterName, server, ca, crt, key, authorities, client };
}

export function renderKubeconfig({ context, clusterName, server, ca, crt, key }: Kubeconfig): string {
  return stringify(
    {
      apiVersion: 'v1',
      kind: 'Config',
      clusters: [{ name: clusterName, cluster: { server, 'certificate-authority-data': toBase64(ca) } }],
      users: [{ name: context, user: { 'client-certificate-data': toBase64(crt), 'client-key-data': toBase64(key) } }],
      contexts: [{ name: context, context: { cluster: clusterName, namespace: 'default', user: context } }],
      'current-context': context,
    },
    // kubectl reads YAML 1.1, where a name such as "no" needs quotes.
    { lineWidth: 0, version: '1.1' },
  );
}
