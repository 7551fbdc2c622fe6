import { afterAll, expect, test } from '@jest/globals';
import { startCaddy, type TestCaddy } from '../support/caddy.js';
import { harness } from '../support/harness.js';
import { sites } from './site.js';

const newSite = sites();
const { service } = harness();
let caddy: TestCaddy;
afterAll(() => caddy.stop());

test('up publishes the routes after health, ingress publishes edited ones, and a Caddy that is down does not hide a healthy cluster', async () => {
  caddy = await startCaddy();
  const routes = [{ host: 'app.example.com', nodePort: 30080, tls: 'off' }];
  const ingress = { ...caddy.ingress, routes };
  const site = await newSite({ env: service.env, file: { ingress } });
  const { cli } = site;
  const loaded = async () => JSON.stringify(await caddy.config());

  expect(await site.up()).toMatchObject({ healthy: true, ingress: { action: 'loaded' } });
  expect(await loaded()).toContain(`${site.address('cp1')}:30080`);

  routes[0]!.nodePort = 30081;
  site.save();
  const edited = await cli.run(['ingress']);
  expect(edited).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('now has 1 route'),
    stderr: expect.stringContaining('still has other routes'),
  });
  expect(await loaded()).toContain(`${site.address('cp1')}:30081`);

  await caddy.stop();
  site.fields.timeouts = { reach: '5s' };
  site.save();
  expect(await cli.run(['up', '--yes'])).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/is healthy[^]*IngressUnavailable/),
  });
}, 400_000);
