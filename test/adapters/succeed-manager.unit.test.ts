import { expect, test } from '@jest/globals';
import type { KubernetesApi } from '../../src/adapters/kubernetes/api.js';
import { applyObjects } from '../../src/adapters/kubernetes/apply.js';

const OWNERS = { image: 'talos', Corefile: 'kubectl-edit' };
const body = {
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name: 'dns' },
  data: { image: 'new', Corefile: 'new' },
};

/** The fields that went in, on a server where each has an owner. */
async function appliedFields(succeeds?: string): Promise<[string[], string | undefined]> {
  let fields: string[] = [];
  const api: KubernetesApi = {
    async request(path, request) {
      if (!request)
        return { ok: true, value: { resources: [{ name: 'configmaps', kind: 'ConfigMap', namespaced: true }] } };
      const sent = JSON.parse((request.body as Buffer).toString());
      fields = Object.keys(sent.data);
      const causes = Object.entries(OWNERS)
        .filter(([field]) => fields.includes(field) && !path.includes('force=true'))
        .map(([field, owner]) => ({
          reason: 'FieldManagerConflict',
          field: `.data.${field}`,
          message: `conflict with "${owner}"`,
        }));
      return causes.length > 0
        ? { ok: false, reason: 'HTTP 409', status: 409, body: { details: { causes } } }
        : { ok: true, value: sent };
    },
    async close() {},
  };
  const { shared } = await applyObjects(api, [{ ...body, name: 'dns', namespace: 'kube-system', body }], succeeds);
  return [fields, shared[0]?.reason];
}

test("an apply takes over the fields of the manager that it succeeds, and no other's", async () => {
  expect(await appliedFields('talos')).toEqual([['image'], 'data.Corefile (kubectl-edit)']);
  expect((await appliedFields())[0]).toEqual([]);
});
