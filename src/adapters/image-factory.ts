import { Agent, EnvHttpProxyAgent, request } from 'undici';
import { at, listAt } from '../domain/config/tree.js';
import { parseSecretYaml } from './yaml.js';

/** The names of a schematic's extensions. Undefined where the Image Factory does not give them. */
export type ExtensionsOf = (schematic: string, signal: AbortSignal) => Promise<string[] | undefined>;

export const PUBLIC_FACTORY = 'https://factory.talos.dev';

const CALL_LIMIT_MS = 5000;
const MOST_BYTES = 1024 * 1024;

/** A schematic's id is the hash of its text, so any factory that knows it gives the same answer. */
export function imageFactory(env: Record<string, string | undefined>): ExtensionsOf | undefined {
  const base = env['FIRSTBOOT_IMAGE_FACTORY']?.trim().replace(/\/+$/, '') || PUBLIC_FACTORY;
  if (base === 'none') return undefined;
  return async (schematic, signal) => {
    const options = { maxResponseSize: MOST_BYTES };
    const dispatcher = base.startsWith('https:') ? new EnvHttpProxyAgent(options) : new Agent(options);
    const timer = setTimeout(() => void dispatcher.destroy(), CALL_LIMIT_MS);
    try {
      const { statusCode, body } = await request(`${base}/schematics/${schematic}`, { dispatcher, signal });
      const yaml = parseSecretYaml(await body.text());
      const customization = statusCode === 200 && yaml.parsed ? at(yaml.documents[0], 'customization') : undefined;
      if (customization === undefined) return undefined;
      const images = listAt(customization, 'systemExtensions.officialExtensions');
      return images.flatMap((image) => /[\w.-]{1,100}$/.exec(String(image))?.[0] ?? []);
    } catch {
      return undefined;
    } finally {
      clearTimeout(timer);
      await dispatcher.destroy();
    }
  };
}
