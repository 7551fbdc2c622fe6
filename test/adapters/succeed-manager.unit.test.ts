import { expect, test } from '@jest/globals';
import { TALOS_MANAGERS } from '../../src/activities/upgrade/images.js';
import type { KubernetesApi } from '../../src/adapters/kubernetes/api.js';
import { applyObjects } from '../../src/adapters/kubernetes/apply.js';

const body = {
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name: 'dns' },
  data: { image: 'new', Corefile: 'new' },
};

/** The fields that went in, on a server where each has an owner. */
async function appliedFields(manager: string, succeeds?: RegExp): Promise<[string[], string | undefined]> {
  let fields: string[] = [];
  const api: KubernetesApi = {
    async request(path, request) {
      if (!request)
        return { ok: true, value: { resources: [{ name: 'configmaps', kind: 'ConfigMap', namespaced: true }] } };
      const sent = JSON.parse((request.body as Buffer).toString());
      fields = Object.keys(sent.data);
      const causes = Object.entries({ image: manager, Corefile: 'kubectl-edit' })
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

test.each(['talos', 'talosctl', 'talosctl-linux-amd64', 'talosctl.exe'])(
  "Talos's manifests take over the fields of %s, and no other's",
  async (manager) => {
    expect(await appliedFields(manager, TALOS_MANAGERS)).toEqual([['image'], 'data.Corefile (kubectl-edit)']);
    expect((await appliedFields(manager))[0]).toEqual([]);
    expect((await appliedFields('talos-operator', TALOS_MANAGERS))[0]).toEqual([]);
  },
);
