import { at, listAt, textAt } from '../domain/config/tree.js';
import { errorCode } from './error-code.js';
import { parseSecretYaml } from './yaml.js';

/** The names of a schematic's extensions. Undefined where the Image Factory does not give them. */
export type ExtensionsOf = (schematic: string, signal: AbortSignal) => Promise<string[] | undefined>;

export const PUBLIC_FACTORY = 'https://factory.talos.dev';

const LOOK_LIMIT_MS = 5000;
/** A factory fetches the list of a version's extensions from its registry when it is first asked. */
const CALL_LIMIT_MS = 30_000;
const MOST_BYTES = 1024 * 1024;

/** `why` completes "the factory ...". */
export type Answer<Value> = { ok: true; value: Value } | { ok: false; status?: number; why: string };

export class ImageFactory {
  private constructor(private readonly base: string) {}

  /** The one that a cluster.yaml names, or else that of the settings. Undefined where those turn all calls off. */
  static of(env: Record<string, string | undefined>, named?: string): ImageFactory | undefined {
    const set = env['FIRSTBOOT_IMAGE_FACTORY']?.trim().replace(/\/+$/, '');
    return set === 'none' ? undefined : new ImageFactory(named ?? (set || PUBLIC_FACTORY));
  }

  /** Without a login. */
  get host(): string {
    return this.base.replace(/^\w+:\/\/([^/]*@)?/, '');
  }

  /** Returns the id that the factory gives it. It may be repeated. */
  async tell(schematic: string, signal: AbortSignal | undefined): Promise<Answer<string>> {
    const answer = await this.#call('/schematics', signal, CALL_LIMIT_MS, schematic);
    const id = answer.ok ? textAt(answer.value, 'id') : undefined;
    if (!answer.ok) return answer;
    return id && /^[0-9a-f]{64}$/.test(id) ? { ok: true, value: id } : { ok: false, why: 'answered with no id' };
  }

  async official(
    kind: 'extensions' | 'overlays',
    version: string,
    signal: AbortSignal | undefined,
  ): Promise<Answer<string[]>> {
    const answer = await this.#call(`/version/${version}/${kind}/official`, signal, CALL_LIMIT_MS);
    if (!answer.ok) return answer;
    if (!Array.isArray(answer.value)) return { ok: false, why: `answered with no list of ${kind}` };
    return {
      ok: true,
      value: answer.value.flatMap((it) => /^[\w./-]{1,200}$/.exec(textAt(it, 'name') ?? '')?.[0] ?? []),
    };
  }

  readonly extensionsOf: ExtensionsOf = async (schematic, signal) => {
    const answer = await this.#call(`/schematics/${schematic}`, signal, LOOK_LIMIT_MS).catch(() => undefined);
    const customization = answer?.ok ? at(answer.value, 'customization') : undefined;
    if (customization === undefined) return undefined;
    const images = listAt(customization, 'systemExtensions.officialExtensions');
    return images.flatMap((image) => /[\w.-]{1,100}$/.exec(String(image))?.[0] ?? []);
  };

  async #call(path: string, signal: AbortSignal | undefined, limitMs: number, body?: string): Promise<Answer<unknown>> {
    const { Agent, EnvHttpProxyAgent, request } = (await import('undici')).default;
    const options = { maxResponseSize: MOST_BYTES };
    const dispatcher = this.base.startsWith('https:') ? new EnvHttpProxyAgent(options) : new Agent(options);
    const timer = setTimeout(() => void dispatcher.destroy(), limitMs);
    try {
      const sent = body === undefined ? {} : { method: 'POST', body, headers: { 'content-type': 'application/yaml' } };
      const { statusCode: status, body: reply } = await request(this.base + path, { dispatcher, signal, ...sent });
      const yaml = parseSecretYaml(await reply.text());
      if (status !== 200 && status !== 201) return { ok: false, status, why: `answered with HTTP ${status}` };
      return { ok: true, value: yaml.parsed ? yaml.documents[0] : undefined };
    } catch (error) {
      signal?.throwIfAborted();
      const code = errorCode(error);
      return {
        ok: false,
        why:
          code === 'UND_ERR_DESTROYED'
            ? `gave no answer in ${limitMs / 1000} seconds`
            : `cannot be reached (${code ?? 'no cause given'})`,
      };
    } finally {
      clearTimeout(timer);
      await dispatcher.destroy();
    }
  }
}

/** A schematic's id is the hash of its text, so any factory that knows it gives the same answer. */
export function imageFactory(env: Record<string, string | undefined>): ExtensionsOf | undefined {
  return ImageFactory.of(env)?.extensionsOf;
}
