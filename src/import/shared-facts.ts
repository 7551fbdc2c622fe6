// What the nodes have in common, and so goes at the top of cluster.yaml, where it serves a node that is added later.
import { settingsOf } from '../domain/config/config-settings.js';
import { PLATFORMS } from '../domain/platform.js';
import type { ImageFacts } from './inventory.js';

/** The rendered config is what runs, so it has the last word on the installer. */
export function nodeFactsOf(declared: ImageFacts = {}, documents: readonly unknown[] = []): ImageFacts {
  const { installImage } = settingsOf(documents);
  const image = installImage[0]?.value.replace(/:v\d+\.\d+\.\d+[\w.-]*$/, '') ?? declared.installImage;
  const [, named, signed] = /\/(?:([a-z-]+)-)?installer(-secureboot)?\/[0-9a-f]{64}/.exec(image ?? '') ?? [];
  const platform = PLATFORMS.find((it) => it.toLowerCase() === (declared.platform ?? named)?.toLowerCase());
  return {
    platform: platform === 'metal' ? undefined : platform,
    secureBoot: Boolean(signed ?? declared.secureBoot) || undefined,
    installImage: image === 'ghcr.io/siderolabs/installer' ? undefined : image,
  };
}

export function sharedFacts(nodes: readonly ImageFacts[]): { shared: ImageFacts; notes: string[] } {
  const fields = ['platform', 'secureBoot', 'installImage'] as const;
  const differing = fields.filter((field) => new Set(nodes.map((it) => JSON.stringify(it[field]))).size > 1);
  // Each node's platform is written at that node.
  const lost = differing.filter((field) => field !== 'platform');
  return {
    shared: Object.fromEntries(
      fields.filter((it) => !differing.includes(it)).map((field) => [field, nodes[0]?.[field]]),
    ),
    notes:
      lost.length > 0
        ? [
            `The nodes differ in ${lost.join(' and ')}. Each config keeps its own, and a node without a config needs its own too.`,
          ]
        : [],
  };
}
