import { once } from 'node:events';
import { createServer } from 'node:net';
import { expect, test } from '@jest/globals';
import { Lease } from '../../src/embedded/lease.js';
import { onMessage, send, socketPath } from '../../src/embedded/protocol.js';
import { pathsIn } from '../../src/embedded/settings.js';
import { scratchFolders } from '../support/folders.js';

const scratch = scratchFolders();

test('a host of another version is refused, since it would start no worker for this one', async () => {
  const folder = scratch();
  const host = createServer((socket) => onMessage(socket, () => send(socket, { value: { address: '', uiUrl: '' } })));
  await once(host.listen(socketPath(folder)), 'listening');
  const lease = new Lease(pathsIn(folder));
  try {
    await expect(lease.acquire({ temporal: 'temporal' }, new AbortController().signal)).rejects.toThrow(
      'Another version',
    );
  } finally {
    await lease.release();
    host.close();
  }
});
