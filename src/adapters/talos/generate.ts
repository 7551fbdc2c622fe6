// talosctl's offline commands. Secrets go in through nameless files and come back on stdout.
import { ProblemError } from '../../domain/problems.js';
import type { Role } from '../../domain/spec/fields.js';
import { scrubReasons } from './scrub.js';
import { type Arguments, Talosctl } from './talosctl.js';

/** `text` is a secret. `reason` is safe to show. */
export type Generated = { made: true; text: string } | { made: false; reason: string };

export interface ConfigRequest {
  secrets: string;
  cluster: string;
  endpoint: string;
  /** The Talos version whose layout the config has. */
  contract: string;
  kubernetesVersion: string;
  role: Role;
  patches: readonly string[];
}

const TIMEOUT_MS = 120_000;

/** talosctl's sentences for the usual mistakes in a patch, in words that say what to do. */
const KNOWN_REASONS: [RegExp, string][] = [
  [
    /JSON6902 patches are not supported/,
    'it is a JSON patch, which Talos 1.12 and newer do not take: write it as a merge patch',
  ],
  [
    /: not registered/,
    'it has a kind that this talosctl does not know: check the spelling, or install a newer talosctl',
  ],
  [/patch delete: .*lookup failed/, 'it deletes something that the config does not have'],
];

export class ConfigGenerator {
  readonly #talosctl: Talosctl;
  readonly #signal: AbortSignal | undefined;

  constructor(program: string, signal?: AbortSignal) {
    this.#talosctl = new Talosctl(program);
    this.#signal = signal;
  }

  newSecrets(contract: string): Promise<Generated> {
    return this.#run(['gen', 'secrets', `--talos-version=${contract}`, '--output-file=-']);
  }

  secretsFrom(controlPlaneConfig: string): Promise<Generated> {
    return this.#run([
      'gen',
      'secrets',
      '--from-controlplane-config',
      { secret: controlPlaneConfig },
      '--output-file=-',
    ]);
  }

  /** The same request gives the same bytes. The config has no install disk unless a patch names one. */
  config(request: ConfigRequest): Promise<Generated> {
    // --config-patch is tried on both roles, so it fails to delete what only this one has.
    const prefix = `--config-patch-${request.role === 'worker' ? 'worker' : 'control-plane'}=@`;
    return this.#run([
      'gen',
      'config',
      request.cluster,
      request.endpoint,
      { prefix: '--with-secrets=', secret: request.secrets },
      `--output-types=${request.role}`,
      '--output=-',
      `--talos-version=${request.contract}`,
      `--kubernetes-version=${request.kubernetesVersion}`,
      '--install-disk=',
      '--with-docs=false',
      '--with-examples=false',
      ...request.patches.map((secret) => ({ prefix, secret })),
    ]);
  }

  patch(config: string, patches: readonly string[]): Promise<Generated> {
    const flags = patches.map((secret) => ({ prefix: '--patch=@', secret }));
    return this.#run(['machineconfig', 'patch', { secret: config }, ...flags]);
  }

  async #run(args: Arguments): Promise<Generated> {
    const exit = await this.#talosctl.run(args, { lane: 'generate', timeoutMs: TIMEOUT_MS, signal: this.#signal });
    if (!exit.ok) {
      const message = 'talosctl was stopped, or did not finish an offline command. Nothing was changed.';
      throw new ProblemError({ type: 'ToolMissing', message, next: 'Check it with: talosctl version --client' });
    }
    const { code, stdout, stderr } = exit.value;
    if (code === 0 && stdout.trim() !== '') return { made: true, text: `${stdout.trimEnd()}\n` };
    const known = KNOWN_REASONS.find(([pattern]) => pattern.test(stderr))?.[1];
    const inputs = args.flatMap((arg) => (typeof arg === 'string' ? [] : [arg.secret])).join('\n---\n');
    const complaint = stderr.replace(/^generating PKI and tokens\n|error parsing config JSON patch: /g, '');
    return { made: false, reason: known ?? (scrubReasons(complaint, inputs).join('; ') || 'talosctl gave no reason') };
  }
}
