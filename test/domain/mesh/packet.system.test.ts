import { resolve } from 'node:path';
import { expect, test } from '@jest/globals';
import { run } from '../../../src/adapters/process/run.js';
import { at, documentsOfKind, listAt, textAt } from '../../../src/domain/config/tree.js';
import { cluster, node, Workplace } from '../../prepare/support.js';
import { scratchFolders } from '../../support/folders.js';

const scratch = scratchFolders();

/** A WireguardConfig document in the format of `wg setconf`. */
function wgConf(link: unknown): string {
  const peers = listAt(link, 'peers').flatMap((peer) => [
    '[Peer]',
    `PublicKey = ${textAt(peer, 'publicKey')}`,
    `AllowedIPs = ${listAt(peer, 'allowedIPs').join(',')}`,
    `PersistentKeepalive = ${Number.parseInt(textAt(peer, 'persistentKeepaliveInterval') ?? '0', 10)}`,
    ...(at(peer, 'endpoint') ? [`Endpoint = ${textAt(peer, 'endpoint')}`] : []),
  ]);
  const own = [`PrivateKey = ${textAt(link, 'privateKey')}`, `ListenPort = ${textAt(link, 'listenPort')}`];
  return ['[Interface]', ...own, ...peers, ''].join('\n');
}

test('a packet passes between two nodes with the generated keys and peers, towards one behind NAT', async () => {
  const place = await Workplace.withBundle(scratch());
  // These addresses exist only inside the test's namespaces.
  const nodes = [node('cp1', { address: '198.18.0.1' }), node('w1', { address: '198.18.0.2', publicAddress: 'none' })];
  await place.prepare(cluster({ endpoint: 'https://198.18.0.1:6443', mesh: { type: 'wireguard' }, nodes }));
  const [a, b] = await Promise.all(
    ['cp1', 'w1'].map(async (name) => documentsOfKind(await place.config(name), 'WireguardConfig')[0]),
  );
  place.write('a.conf', wgConf(a));
  place.write('b.conf', wgConf(b));
  const addressOf = (link: unknown): string => textAt(listAt(link, 'addresses')[0], 'address') ?? '';

  const asRoot = process.getuid?.() === 0 ? [] : ['--map-root-user'];
  const script = [resolve('test/domain/mesh/two-namespaces.sh'), process.execPath];
  const addresses = ['198.18.0.1', addressOf(a), '198.18.0.2', addressOf(b)];
  const result = await run(
    'unshare',
    [...asRoot, '--net', '--mount', '--pid', '--fork', '--kill-child', 'sh', ...script, ...addresses],
    { timeoutMs: 90_000, cwd: place.folder, env: { PATH: `${process.env['PATH']}:/usr/sbin:/sbin` } },
  );
  if (result.ended === 'exit' && result.code !== 0) throw new Error(result.stderr);
  expect(result).toMatchObject({ ended: 'exit', stdout: '10.210.0.2 heard 10.210.0.1\n' });
});
