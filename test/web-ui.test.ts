// FIRSTBOOT_TEST_SCREENSHOT=docs/images/web-ui.png npm test -- test/web-ui.test.ts also saves the picture.
import { afterAll, expect, test } from '@jest/globals';
import { type Browser, chromium, type Page } from 'playwright-core';
import { findOnPath } from '../src/adapters/process/find.js';
import { FirstbootClient } from '../src/client.js';
import { harness } from './support/harness.js';
import { sharedTemporal } from './support/temporal.js';
import { until } from './support/until.js';

const { lab, service } = harness();
let browser: Browser | undefined;
afterAll(() => browser?.close());

/** A page that can reach the web UI and nothing else. */
async function openPage(uiUrl: string): Promise<Page> {
  const executablePath = findOnPath('chromium') ?? findOnPath('chromium-browser');
  if (!executablePath) throw new Error('This test needs chromium on PATH.');
  const quiet = ['background-networking', 'component-update', 'sync', 'gpu', 'quic'].map((it) => `--disable-${it}`);
  const noLookups = '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1';
  browser = await chromium.launch({ executablePath, args: [...quiet, '--no-first-run', noLookups] });
  const context = await browser.newContext({ viewport: { width: 1500, height: 790 }, serviceWorkers: 'block' });
  await context.route(
    (url) => url.origin !== new URL(uiUrl).origin,
    (route) => route.abort(),
  );
  context.setDefaultTimeout(90_000);
  return context.newPage();
}

test('the web UI names the node that a run waits for and the reason, and sums up each step and child', async () => {
  const { uiUrl } = sharedTemporal();
  const odd = '<b>w*2*</b>';
  const it = await lab({
    controlPlanes: 1,
    workers: 2,
    nodes: { w1: { machine: { faults: { criHeld: true } } } },
  });
  const screenshot = process.env['FIRSTBOOT_TEST_SCREENSHOT'];
  if (!screenshot) Object.assign(it.node('w2'), { name: odd, configKey: 'nodes/w2' });
  const firstboot = new FirstbootClient(service.client, { taskQueue: service.taskQueue });
  const [{ runId }, page] = await Promise.all([firstboot.start(it.spec), openPage(uiUrl)]);
  const status = await it.statusWhen(
    ({ phase, nodes }) =>
      phase === 'workers' && nodes[1]?.waitingFor?.includes('container runtime') && !nodes[2]?.waitingFor,
  );
  const base = `${uiUrl}/namespaces/default/workflows/${encodeURIComponent(it.id)}/${runId}`;
  const textOfPage = async (): Promise<string> =>
    (await Promise.all(page.frames().map((frame) => frame.locator('body').innerText()))).join('\n');
  const shows = (text: string): Promise<string> =>
    until(async () => [await textOfPage()].find((all) => all.includes(text)), 90_000);

  await page.goto(`${base}/user-metadata`);
  const details = await shows(`w1 (${it.node('w1').address})`);
  const { phase, waitingFor } = status.nodes[1]!;
  expect(details).toContain(`w1 (${it.node('w1').address}): ${phase}, waiting for ${waitingFor}`);
  expect(details).toContain(`${status.nodes[2]!.name} (${status.nodes[2]!.address})`);
  await shows(`firstBoot of ${it.name}`);
  if (screenshot) await page.screenshot({ path: screenshot });

  const { events } = await service.client.workflow.getHandle(it.id, runId).fetchHistory();
  const summariesOf = (
    kind: 'activityTaskScheduledEventAttributes' | 'startChildWorkflowExecutionInitiatedEventAttributes',
  ): string[] =>
    events!
      .filter((event) => event[kind])
      .map((event) => JSON.parse(Buffer.from(event.userMetadata!.summary!.data!).toString()));
  const [steps, children] = [
    summariesOf('activityTaskScheduledEventAttributes'),
    summariesOf('startChildWorkflowExecutionInitiatedEventAttributes'),
  ];
  expect(steps).toContainEqual(expect.stringMatching(/bootstrap/i));
  expect(children).toHaveLength(3);
  await page.goto(`${base}/timeline`);
  for (const summary of [...steps, ...children]) await shows(summary);
});
