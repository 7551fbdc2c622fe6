import { z } from 'zod';
import type { DeprecatedApi } from '../../domain/upgrade/kubernetes-guards.js';
import type { KubernetesAnswer, KubernetesApi } from './api.js';
import { read } from './reads.js';

/** Each API server counts for itself, and only since it started. This asks the one that answers at the endpoint. */
export async function readDeprecatedApis(api: KubernetesApi): Promise<KubernetesAnswer<DeprecatedApi[]>> {
  const answer = await read(api, '/metrics', z.string().includes('apiserver_request_total'));
  if (!answer.ok) return answer;
  const value = [...answer.value.matchAll(/^apiserver_requested_deprecated_apis\{(.*)\} 1$/gm)].map(([, labels]) => {
    const label = (name: string): string =>
      new RegExp(`(?:^|,)${name}="([\\w.-]{0,253})"`).exec(labels ?? '')?.[1] ?? '';
    return {
      group: label('group'),
      version: label('version'),
      resource: label('resource'),
      removedRelease: label('removed_release'),
    };
  });
  return { ok: true, value };
}
