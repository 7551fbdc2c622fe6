import { expect, test } from '@jest/globals';
import { freePort, isListening } from '../../src/adapters/free-port.js';
import { harness } from '../support/harness.js';
import { until } from '../support/until.js';
import { sites } from './site.js';

const newSite = sites();
const { service } = harness();

test('up publishes the routes after health, ingress publishes edited ones, and a Caddy that is down does not hide a healthy cluster', async () => {
  const [admin, http] = [await freePort(), await freePort()];
  const routes = [{ host: 'app.example.com', nodePort: 30080, tls: 'off' }];
  const ingress = { caddyAdmin: `http://127.0.0.1:${admin}`, httpListen: `127.0.0.1:${http}`, routes };
  const site = await newSite({ env: service.env, file: { ingress } });
  const { cli } = site;
  const caddy = cli.spawn('caddy', ['run', '--config', cli.write('caddy.json', JSON.stringify({ admin: { listen: `127.0.0.1:${admin}` } }))]);
  await until(() => isListening(admin));
  const loaded = async () => (await fetch(`${ingress.caddyAdmin}/config/`, { headers: { origin: ingress.caddyAdmin } })).text();

  expect(await site.up()).toMatchObject({ healthy: true, ingress: { action: 'loaded' } });
  expect(await loaded()).toContain(`${site.address('cp1')}:30080`);

  routes[0]!.nodePort = 30081;
  site.save();
  const edited = await cli.run(['ingress']);
  expect(edited).toMatchObject({ code: 0, stdout: expect.stringContaining('now has 1 route'), stderr: expect.stringContaining('still has other routes') });
  expect(await loaded()).toContain(`${site.address('cp1')}:30081`);

  await caddy.signal('SIGKILL');
  site.fields.timeouts = { reach: '5s' };
  site.save();
  expect(await cli.run(['up', '--yes'])).toMatchObject({ code: 1, stdout: expect.stringMatching(/is healthy[^]*IngressUnavailable/) });
}, 400_000);
