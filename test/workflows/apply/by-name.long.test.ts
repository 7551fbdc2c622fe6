import { afterAll, expect, test } from '@jest/globals';
import { digestOf } from '../../../src/adapters/digest.js';
import { startCaddy, type TestCaddy } from '../../support/caddy.js';
import { failureOf } from '../../support/harness.js';
import { namedLab } from '../roll/support.js';
import { apply } from './support.js';

const manifest = 'apiVersion: apps/v1\nkind: DaemonSet\nmetadata: {name: cilium, namespace: kube-system}\n';
let caddy: TestCaddy;
afterAll(() => caddy.stop());

test("applyCluster installs the pinned CNI and loads the routes, and upkeep then needs only the cluster's name", async () => {
  caddy = await startCaddy();
  const ingress = { ...caddy.ingress, routes: [{ host: 'app.example.com', nodePort: 30080, tls: 'off' as const }] };
  const cni = { daemonSet: 'kube-system/cilium', manifestDigest: digestOf(manifest) };
  const it = await namedLab({ running: true, configs: { cni: 'none' }, spec: { cni, ingress } });
  await it.put('cni', { manifest });
  const byName = (type: string) => it.service.run(type, { cluster: it.name });
  for (const type of ['renewCredentials', 'publishIngress'])
    expect([type, (await failureOf(byName(type))).type]).toEqual([type, 'SecretMissing']);

  expect(await apply(it)).toMatchObject({ state: 'healthy', ingress: { action: 'loaded' } });
  expect(it.sim.kubernetes().objects.get('DaemonSet', 'kube-system', 'cilium')).toBeDefined();
  expect(await byName('publishIngress')).toMatchObject({ cluster: it.name, action: 'unchanged', routes: [{}] });
  expect(await byName('renewCredentials')).toMatchObject({ cluster: it.name });
}, 300_000);
