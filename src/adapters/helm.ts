import { isMap } from '../domain/config/tree.js';
import { servedApiVersions } from './kubernetes/served-kinds.js';
import { run } from './process/run.js';
import { missingProgram } from './programs/missing.js';
import { parseSecretYaml } from './yaml.js';

export interface ChartRequest {
  /** A name in `repo`, an oci:// reference, or an absolute path. */
  chart: string;
  repo?: string | undefined;
  version?: string | undefined;
  release: string;
  namespace: string;
  kubernetesVersion: string | undefined;
  /** Beside those of Kubernetes itself. */
  apiVersions?: readonly string[] | undefined;
  /** YAML texts, which may hold secrets. Later ones win. */
  values: readonly string[];
}

const TIMEOUT_MS = 300_000;
const SHORTEST_SECRET = 6;

function textsIn(value: unknown): string[] {
  if (Array.isArray(value)) return value.flatMap(textsIn);
  if (isMap(value)) return Object.values(value).flatMap(textsIn);
  return typeof value === 'string' || typeof value === 'number' ? [String(value)] : [];
}

/** A chart's or a schema's complaint can quote a value, so every word of the values is taken out of it. */
function reasonOf(stderr: string, values: readonly string[]): string {
  const texts = values.map(parseSecretYaml).flatMap((yaml) => (yaml.parsed ? textsIn(yaml.documents) : []));
  const secrets = texts
    .flatMap((text) => [text, Buffer.from(text).toString('base64'), ...text.split(/[\s"'\\]+/)])
    .filter((text) => text.length >= SHORTEST_SECRET)
    .toSorted((a, b) => b.length - a.length);
  const error = stderr.slice(Math.max(0, stderr.indexOf('Error: '))).replace(/^Error: |Use --debug flag.*/g, '');
  return secrets
    .reduce((text, secret) => text.replaceAll(secret, '<value>'), error)
    .replace(/[A-Za-z0-9+/]{40,}=*/g, '<value>')
    .replace(/[\s\p{Cc}]+/gu, ' ')
    .trim()
    .slice(0, 500);
}

/** Runs `helm template`, which asks no cluster. The manifest may hold keys that the chart generated. */
export async function renderChart(
  request: ChartRequest,
  signal?: AbortSignal,
): Promise<{ rendered: true; manifest: string } | { rendered: false; reason: string }> {
  const flags = {
    namespace: request.namespace,
    repo: request.repo,
    version: request.version,
    'kube-version': request.kubernetesVersion,
    'api-versions': [...servedApiVersions(request.kubernetesVersion), ...(request.apiVersions ?? [])].join(),
  };
  const args = [
    'template',
    '--include-crds',
    '--skip-tests',
    ...Object.entries(flags).flatMap(([flag, value]) => (value === undefined ? [] : [`--${flag}=${value}`])),
    ...request.values.map((secret) => ({ prefix: '--values=', secret })),
    '--',
    request.release,
    request.chart,
  ];
  // helm needs the user's proxy, cache and registry logins. With HELM_DEBUG it would print the values.
  const env = { ...process.env, HELM_DEBUG: undefined };
  // helm prefers a folder of the chart's name to the repository, so it runs where there is none.
  const result = await run('helm', args, { timeoutMs: TIMEOUT_MS, signal, env, cwd: '/dev' });
  if (result.ended === 'not-started') {
    const message = 'The CNI is a chart, and helm is not on PATH. Nothing was changed.';
    throw missingProgram('helm', message, 'Install helm, then run: firstboot prepare');
  }
  if (result.ended !== 'exit') return { rendered: false, reason: 'helm did not finish' };
  if (result.code !== 0) return { rendered: false, reason: reasonOf(result.stderr, request.values) };
  // For an OCI chart, helm reports the download on stdout, ahead of the manifest.
  return { rendered: true, manifest: result.stdout.replace(/^((Pulled|Digest): .*\n)+/, '') };
}
