import { expect, test } from '@jest/globals';
import { parse } from 'yaml';
import { sites } from '../cli/site.js';
import { cluster, received, verify } from '../removal/support.js';
import { failureOf } from '../support/harness.js';
import { apply } from '../workflows/apply/support.js';
import { keepCalling, liveConfig, refusals, rotate, startRotation, storedLogins, tokenSecrets } from './support.js';
import { parseSpec } from '../../src/domain/spec/parse.js';
import { draftRotation } from '../../src/prepare/rotation/draft.js';

const site = sites();

test.concurrent(
  'a rotation replaces the CAs and tokens, while the stored credentials and the pods keep their access',
  async () => {
    const it = await cluster({ controlPlanes: 3, workers: 2 });
    const [state, addresses] = [it.sim.kubernetes(), it.spec.nodes.map(({ address }) => address)];
    const [old, [before], ledger] = [await storedLogins(it), liveConfig(it, 'cp1'), await it.ledger()];
    const trustedByPods = (): string =>
      state.objects.get('ConfigMap', 'default', 'kube-root-ca.crt')?.body.data['ca.crt'];
    const atReboots: [string, string][] = [];
    it.sim.intercept({
      method: 'Reboot',
      before: () => void atReboots.push([trustedByPods(), liveConfig(it, 'cp1')[0].cluster.ca.crt]),
    });

    const stop = keepCalling(it);
    const result = await rotate(it);
    const { rounds, refused } = await stop();
    expect([rounds > 10, refused]).toEqual([true, []]);
    expect(result).toMatchObject({
      replaced: ['talosCa', 'talosToken', 'kubernetesCa', 'kubernetesToken'],
      snapshot: expect.any(String),
      rebooted: ['cp1', 'cp2', 'cp3', 'w1', 'w2'],
      warnings: expect.arrayContaining([
        expect.stringMatching(/Not replaced: the aggregator CA.*service account key.*Talos 1.14/),
      ]),
    });

    const [after] = liveConfig(it, 'cp1');
    const secrets = ({ machine, cluster: it }) => [machine.token, machine.ca.key, it.token, it.ca.key];
    expect(secrets(after).filter((secret) => secrets(before).includes(secret))).toEqual([]);
    const without = ({ machine, cluster: it }) => [
      { ...machine, token: 0, ca: 0 },
      { ...it, token: 0, ca: 0 },
    ];
    expect(without(after)).toEqual(without(before));
    // Every pod has started anew with both CAs, while the API servers still had the old one.
    const both = atob(before.cluster.ca.crt) + atob(after.cluster.ca.crt);
    expect(atReboots).toEqual(addresses.map(() => [both, before.cluster.ca.crt]));
    expect(tokenSecrets(it)).toEqual([`bootstrap-token-${after.cluster.token.split('.')[0]}`]);
    expect((await refusals(addresses, old)).length).toBe(5 + 3);
    expect(await refusals(addresses, await storedLogins(it))).toEqual([]);
    expect(parse((await it.get('secrets')).secrets).certs.os).toEqual(after.machine.ca);

    it.sim.journal.clear();
    expect([(await verify(it)).state, (await apply(it)).roll, received(it)]).toEqual(['healthy', undefined, []]);
    expect(await it.ledger()).toEqual(ledger);
  },
);

test.concurrent(
  'it refuses a cluster that is degraded or has a held node, and a run that has no new keys',
  async () => {
    const it = await cluster({ workers: 2 });
    expect(await failureOf((await startRotation(it)).result())).toMatchObject({ type: 'SecretMissing' });
    await draftRotation(it.service.store, parseSpec(it.spec));
    await it.service.run('holdNode', { spec: it.spec, node: 'w1' }, it.id);
    it.sim.kubernetes().node('w2').forcedReady = false;
    it.sim.kubernetes().addNode('stray', it.range.at(99));
    const { problems } = await failureOf((await startRotation(it)).result());
    expect(problems.filter(({ type }) => type === 'RotationFailed').map(({ message }) => message)).toEqual([
      expect.stringMatching(/^w1 .* is held/),
      expect.stringMatching(/^w2 .* is not Ready/),
      expect.stringContaining('would be locked out: stray'),
    ]);
    // A draft stands in the way of nothing.
    expect([received(it), await it.get('secrets')]).toEqual([[], undefined]);
    await it.service.run('releaseNode', { spec: it.spec, node: 'w1' }, it.id);
  },
);

test.concurrent(
  'after firstboot rotate the file is as true as before, also in a checkout with the old lock file',
  async () => {
    const { cli, ...it } = await site({ workers: 1, file: { roll: { allowDowntime: true } } });
    const name = it.name;
    expect((await cli.run(['up', '--yes'])).code).toBe(0);
    const oldLock = cli.read('cluster.lock.json');
    expect(await cli.run(['rotate'])).toMatchObject({ code: 1, stderr: expect.stringContaining(`--confirm ${name}`) });
    const rotated = await cli.run(['rotate', '--confirm', name, '--output', 'new.yaml']);
    expect(rotated).toMatchObject({ code: 0, stdout: expect.stringContaining('Each export of the store is stale') });
    expect(parse(cli.read('new.yaml')).trustdinfo.token).toBe(
      parse((await cli.run(['config', 'w1', '--secrets'])).stdout.split('---')[0]).machine.token,
    );

    const newLock = cli.read('cluster.lock.json');
    expect(newLock).not.toBe(oldLock);
    expect((await cli.run(['verify'])).code).toBe(0);
    it.sim.journal.clear();
    for (const lock of [newLock, oldLock]) {
      cli.write('cluster.lock.json', lock);
      expect((await cli.run(['up', '--yes'])).code).toBe(0);
      expect([it.sim.journal.changing, cli.read('cluster.lock.json')]).toEqual([[], newLock]);
    }
  },
);
