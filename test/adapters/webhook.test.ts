import { execFile } from 'node:child_process';
import { createServer } from 'node:http';
import { promisify } from 'node:util';
import { expect, test } from '@jest/globals';
import { localServers } from '../support/local-server.js';

const serve = localServers();
const adapter = new URL('../../dist/adapters/webhook.js', import.meta.url).href;

test('an https webhook is reached through HTTPS_PROXY, which sees its host alone, and an http one directly', async () => {
  const asked = new Set<string | undefined>();
  const proxy = createServer((request) => asked.add(request.url)).on('connect', (request, socket) => {
    asked.add(request.url);
    socket.end('HTTP/1.1 403 Forbidden\r\n\r\n');
  });
  const [via, hook] = await Promise.all([serve(proxy), serve(createServer((_, response) => response.end()))]);
  const script = `
    import { postWebhook } from ${JSON.stringify(adapter)};
    for (const scheme of ['https', 'http']) {
      const { delivered } = await postWebhook(new URL(scheme + '://${hook}/token'), {}, new AbortController().signal);
      console.log(scheme, delivered);
    }`;
  const env = { HTTPS_PROXY: `http://${via}`, HTTP_PROXY: `http://${via}` };
  const { stdout } = await promisify(execFile)(process.execPath, ['--input-type=module', '-e', script], { env });
  expect([stdout, [...asked]]).toEqual(['https false\nhttp true\n', [hook]]);
});
