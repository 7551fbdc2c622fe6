import { expect, test } from '@jest/globals';
import { digestOf } from '../../src/adapters/digest.js';
import { CNI_MANIFEST } from '../replay/manifest.js';
import { until } from '../support/until.js';
import { watching } from './watched.js';

const watch = watching();

test.concurrent(
  'a first boot, its plan and its retirement leak nothing, and the search reaches every place',
  async () => {
    const it = await watch(() => ({
      workers: 1,
      version: '1.13',
      configs: { cni: 'none' },
      spec: { timeouts: { cni: '1m' } },
      nodes: { w1: { machine: { faults: { installHeld: true } } } },
    }));
    const { lab, exposure, secrets } = it;
    const secret = {
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: { name: 'ca', namespace: 'kube-system' },
      stringData: { a: secrets.mark('the CNI manifest') },
    };
    const manifest = `${JSON.stringify(secret)}\n---\n${CNI_MANIFEST}`;
    await lab.put('cni', { manifest });
    lab.spec.cni = { daemonSet: 'kube-system/cilium', manifestDigest: digestOf(manifest) };

    expect(await it.run('planCluster')).toMatchObject({ problems: [] });
    const heldUntilItHeartbeats = async (): Promise<void> => {
      await until(() => exposure.text('heartbeat').includes('its install to finish'));
      lab.machine('w1').setFaults({ installHeld: false });
    };
    expect(await it.run('firstBoot', lab.spec, heldUntilItHeartbeats)).toMatchObject({ healthy: true });
    const quoted = {
      status: 422,
      message: `Secret "ca" is invalid: stringData.a: Invalid value: "${secret.stringData.a}"`,
    };
    lab.sim.intercept({ method: 'PATCH', before: () => quoted });
    const changed = manifest.replace('"ca"', '"ca2"');
    await lab.put('cni', { manifest: changed });
    expect(await it.run('firstBoot', { ...lab.spec, cni: { manifestDigest: digestOf(changed) } })).toMatchObject({
      message: expect.stringContaining('ca2'),
    });
    expect(await it.run('retireBootstrap', { spec: lab.spec, expectedGeneration: 1, reason: 'a test' })).toMatchObject({
      type: 'OldClusterPresent',
    });
    expect(await it.leaks()).toEqual([]);

    // What is public stands in for a leak: it takes the same ways out.
    const seen = (text: string): string[] => {
      secrets.mark('public', text);
      return exposure.leaks(secrets).map((leak) => leak.replace('public in ', ''));
    };
    expect(seen('--control-plane-nodes')).toContain('arguments');
    expect(seen(lab.name)).toEqual(expect.arrayContaining(['history', 'status', 'log', 'record']));
    expect(exposure.text('history')).toContain('awaitConvergence');
    expect(exposure.text('environment')).toContain('TALOSCONFIG=');
  },
);

test.concurrent('configs that are refused before any apply leak nothing', async () => {
  const it = await watch((secrets) => ({
    workers: 4,
    nodes: {
      w1: { config: { patch: { machine: { tokn: secrets.mark('the mistyped field') } } } },
      w2: {
        config: {
          edit: (text) =>
            text.replace(/^machine:\n/m, `machine:\n  token: "${secrets.mark('the broken line')}\n\t: [\n`),
        },
      },
      w3: {
        config: { patch: { machine: { type: secrets.mark('the role'), install: { wipe: secrets.mark('the flag') } } } },
      },
      w4: {
        config: {
          documents: [
            {
              kind: 'WireguardConfig',
              name: 'wg0',
              privateKey: secrets.mark('the bad key'),
              peers: [{ publicKey: secrets.mark('the pasted key') }],
            },
          ],
        },
      },
    },
  }));
  const { type, message } = await it.run('firstBoot');
  expect([type, message]).toEqual([
    'InvalidConfig',
    expect.stringMatching(/w1 .*machine\.tokn[^]*w2 .*not YAML[^]*w3 [^]*w4 /),
  ]);
  await it.lab.put('nodes/w1', { config: it.secrets.mark('the config that is not the pin') });
  expect(await it.run('firstBoot')).toMatchObject({ type: 'ConfigDigestMismatch' });
  expect(await it.leaks()).toEqual([]);
});

test.concurrent('a node that quotes its config, or a diff of it, in a refusal leaks nothing', async () => {
  const it = await watch(() => ({ controlPlanes: 3 }));
  const { lab } = it;
  const quoted = lab.texts
    .get('cp1')!
    .split('\n')
    .filter((line) => line.length < 200);
  const messages = {
    cp1: {
      code: 'InvalidArgument',
      message: `configuration validation failed: ${quoted.filter((line) => /token|content|password/.test(line)).join(' ')}`,
    },
    cp2: {
      code: 'InvalidArgument',
      message: `this config change can't be applied in immediate mode\ndiff:\n+${quoted.join('\n+')}`,
    },
    cp3: {
      code: 'Unknown',
      message: `failed to parse config: unknown keys found during decoding:\n${quoted.join('\n')}`,
    },
  } as const;
  for (const [name, verdict] of Object.entries(messages))
    lab.sim.intercept({ method: 'ApplyConfiguration', machine: lab.node(name).address, before: () => verdict });
  expect(await it.run('firstBoot')).toMatchObject({ type: 'InvalidConfig' });
  expect(lab.sim.journal.applies).toHaveLength(3);
  expect(await it.leaks()).toEqual([]);
});

test.concurrent('errors that quote a secret, from each later call to Talos and Kubernetes, leak nothing', async () => {
  const it = await watch(() => ({ configured: true, spec: { timeouts: { bootstrapResend: '1s' } } }));
  const { sim } = it.lab;
  const message = `token ${it.secrets.mark('the error text')}`;
  const methods = ['List', 'Read', 'ServiceList', 'Bootstrap', 'EtcdMemberList', 'Kubeconfig', 'GET', 'HealthCheck'];
  for (const method of methods)
    sim.intercept({ method, times: 1, before: () => ({ code: 'Internal', status: 500, message }) });
  expect(await it.run('firstBoot')).toMatchObject({ healthy: true });
  expect(
    sim.journal.calls
      .filter(({ outcome }) => outcome === 'Internal' || outcome === '500')
      .map(({ method }) => method)
      .toSorted(),
  ).toEqual(methods.toSorted());
  expect(await it.leaks()).toEqual([]);
});

test.concurrent('a config that has drifted, and stored credentials that do not parse, leak nothing', async () => {
  const it = await watch(() => ({ running: true }));
  const { lab, secrets } = it;
  lab.machine('cp1').editConfig((text) => text.replace(/content: \w+/, `content: ${secrets.mark('the edit')}`));
  expect(await it.run('firstBoot')).toMatchObject({ type: 'ConfigDrift' });
  await lab.put('kubeconfig', { kubeconfig: `users: [{ token: "${secrets.mark('the broken kubeconfig')}\n\t` });
  expect(await it.run('firstBoot')).toMatchObject({ message: expect.stringContaining('KubeconfigInvalid') });
  await lab.put('talosconfig', { talosconfig: `key: *${secrets.mark('the broken talosconfig')}` });
  expect(await it.run('firstBoot')).toMatchObject({ message: expect.stringContaining('is not YAML') });
  expect(await it.leaks()).toEqual([]);
});
