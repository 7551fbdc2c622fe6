// FIRSTBOOT_TEST_SCREENSHOT=docs/images/web-ui.png npm test -- test/web-ui.system.test.ts also saves the picture.
import { afterAll, expect, test } from '@jest/globals';
import { type Browser, chromium, type Page } from 'playwright-core';
import { findOnPath } from '../src/adapters/process/find.js';
import { FirstbootClient } from '../src/client.js';
import { harness } from './support/harness.js';
import { sharedTemporal } from './support/temporal.js';
import { until } from './support/until.js';
import { startApply, waitingPlan } from './workflows/apply/support.js';
import { pinVersions, plainInstaller, runningAt, talosOf } from './workflows/upgrade/support.js';

const { lab, service } = harness();
let browser: Browser | undefined;
afterAll(() => browser?.close());

/** A page that can reach the web UI and nothing else. */
async function openPage(uiUrl: string): Promise<Page> {
  const executablePath = findOnPath('chromium') ?? findOnPath('chromium-browser');
  if (!executablePath) throw new Error('This test needs chromium on PATH.');
  const quiet = ['background-networking', 'component-update', 'sync', 'gpu', 'quic'].map((it) => `--disable-${it}`);
  const noLookups = '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1';
  browser ??= await chromium.launch({ executablePath, args: [...quiet, '--no-first-run', noLookups] });
  const context = await browser.newContext({ viewport: { width: 1500, height: 790 }, serviceWorkers: 'block' });
  await context.route(
    (url) => url.origin !== new URL(uiUrl).origin,
    (route) => route.abort(),
  );
  context.setDefaultTimeout(90_000);
  return context.newPage();
}

/** The text of the page and its frames, once that holds `text`. */
async function shows(page: Page, text: string): Promise<string> {
  let all = '';
  await until(async () => {
    all = (await Promise.all(page.frames().map((frame) => frame.locator('body').innerText()))).join('\n');
    return all.includes(text);
  }, 90_000).catch(() => {});
  expect(all).toContain(text);
  return all;
}

async function sendSignal(page: Page, name: string): Promise<void> {
  await page.getByRole('button', { name: 'More Actions' }).click();
  await page.getByRole('menuitem', { name: 'Send a Signal' }).click();
  const dialog = page.locator('dialog[open]');
  await dialog.locator('#signal-select').click({ force: true });
  await dialog.getByText(name, { exact: true }).click();
  await dialog.getByRole('button', { name: 'Submit' }).click();
}

async function showRun(page: Page, id: string, tab: string): Promise<void> {
  const { runId } = await service.client.workflow.getHandle(id).describe();
  await page.goto(`${sharedTemporal().uiUrl}/namespaces/default/workflows/${encodeURIComponent(id)}/${runId}/${tab}`);
}

test('the web UI names the node that a run waits for and the reason, and sums up each step and child', async () => {
  const { uiUrl } = sharedTemporal();
  const odd = '<b>w*2*</b>';
  const it = await lab({
    controlPlanes: 1,
    workers: 2,
    nodes: { w1: { machine: { faults: { criHeld: true } } } },
  });
  Object.assign(it.node('w2'), { name: odd, configKey: 'nodes/w2' });
  const firstboot = new FirstbootClient(service.client, { taskQueue: service.taskQueue });
  const [{ runId }, page] = await Promise.all([firstboot.start(it.spec), openPage(uiUrl)]);
  const status = await it.statusWhen(
    ({ phase, nodes }) =>
      phase === 'workers' && nodes[1]?.waitingFor?.includes('container runtime') && !nodes[2]?.waitingFor,
  );
  const base = `${uiUrl}/namespaces/default/workflows/${encodeURIComponent(it.id)}/${runId}`;

  await page.goto(`${base}/user-metadata`);
  const details = await shows(page, `w1 (${it.node('w1').address})`);
  const { phase, waitingFor } = status.nodes[1]!;
  expect(details).toContain(`w1 (${it.node('w1').address}): ${phase}, waiting for ${waitingFor}`);
  expect(details).toContain(`${status.nodes[2]!.name} (${status.nodes[2]!.address})`);
  await shows(page, `firstBoot of ${it.name}`);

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
  for (const summary of [...steps, ...children]) await shows(page, summary);
});

test("a run that waits is approved in the web UI, which then shows each node's turn and its steps", async () => {
  const { uiUrl } = sharedTemporal();
  const it = await lab({ controlPlanes: 3, workers: 2, running: true });
  const kubernetes = it.sim.kubernetes();
  kubernetes.addPod({ name: 'db-0', node: 'w2', labels: { app: 'db' } });
  kubernetes.setDisruptionBudget('db', { app: 'db' }, 0);
  for (const { name } of it.spec.nodes)
    await it.pin(name, it.config(name, { patch: { machine: { env: { EDITION: '2' } } } }));
  const [run, page] = await Promise.all([startApply(it), openPage(uiUrl)]);
  await waitingPlan(run);
  const labelOf = (name: string): string => `${name} (${it.node(name).address})`;

  await showRun(page, it.id, 'user-metadata');
  expect(await shows(page, 'approval')).toContain(labelOf('w2'));
  expect(it.sim.journal.changing).toEqual([]);
  await sendSignal(page, 'approve');

  await until(() => kubernetes.node('w2').unschedulable, 180_000);
  expect(await run.query('plan')).toMatchObject({ approval: 'approved' });
  await it.statusWhen(({ nodes }) => nodes[4]?.waitingFor?.includes('db-0'));
  await showRun(page, it.id, 'user-metadata');
  expect(await shows(page, 'db-0')).toContain(`${labelOf('cp3')}: rebooted`);
  await showRun(page, it.id, 'timeline');
  for (const { name } of it.spec.nodes) await shows(page, `pdate ${labelOf(name)}`);
  const screenshot = process.env['FIRSTBOOT_TEST_SCREENSHOT'];
  if (screenshot) {
    await page.setViewportSize({ width: 1500, height: 1250 });
    await page.screenshot({ path: screenshot });
  }
  await showRun(page, it.childId('w1'), 'timeline');
  for (const step of ['Cordon and drain', 'Send', 'Wait for', 'Uncordon'])
    await shows(page, `${step} ${labelOf('w1')}`);

  kubernetes.setDisruptionBudget('db', { app: 'db' }, 1);
  expect(await run.result()).toMatchObject({ state: 'healthy' });
}, 400_000);

test('an upgrade is paused in the web UI, stops between two nodes, and is continued there', async () => {
  const [old, next] = ['v1.13.9', 'v1.13.10'];
  const kubernetes = 'v1.35.2';
  const options = { workers: 1, spec: { roll: { allowDowntime: true } } };
  const it = await lab(runningAt({ installer: plainInstaller(old), kubernetes }, options));
  await pinVersions(it, { installer: plainInstaller(next), kubernetes });
  it.sim.kubernetes().addPod({ name: 'db-0', node: it.machine('cp1').hostname, labels: { app: 'db' } });
  it.sim.kubernetes().setDisruptionBudget('db', { app: 'db' }, 0);
  const [run, page] = await Promise.all([startApply(it, { yes: true }), openPage(sharedTemporal().uiUrl)]);
  await it.statusWhen(({ nodes }) => nodes[0]?.waitingFor?.includes('db-0'));

  await showRun(page, it.id, 'user-metadata');
  await sendSignal(page, 'pause');
  await until(async () =>
    (await run.fetchHistory()).events!.some(
      (it) => it.workflowExecutionSignaledEventAttributes?.signalName === 'pause',
    ),
  );
  it.sim.kubernetes().setDisruptionBudget('db', { app: 'db' }, 1);
  await it.statusWhen(({ phase }) => phase === 'paused');
  await showRun(page, it.id, 'user-metadata');
  await shows(page, 'paused');
  expect(talosOf(it)).toEqual([next, old]);

  await sendSignal(page, 'continue');
  await run.result();
  expect(talosOf(it)).toEqual([next, next]);
}, 400_000);
