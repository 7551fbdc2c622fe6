import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll } from '@jest/globals';
import type { WorkflowHandle } from '@temporalio/client';
import { BACKUP_KEY } from '../../src/adapters/store/catalog.js';
import { scratchFolders } from '../support/folders.js';
import { harness } from '../support/harness.js';
import type { Lab, LabOptions } from '../support/lab.js';
import { Exposure, Secrets } from '../support/leaks.js';
import { startVault, type TestVault } from '../support/vault.js';

/** A lab whose secrets are all marked, and whose runs are watched. */
export class Watched {
  readonly exposure = new Exposure();
  readonly lab: Lab;
  readonly secrets: Secrets;
  readonly #folder: string;

  constructor(lab: Lab, secrets: Secrets, folder: string) {
    this.lab = lab;
    this.secrets = secrets;
    this.#folder = folder;
    secrets.markFields('the bundle', lab.configs.secrets);
    secrets.markFields('the talosconfig', lab.configs.talosconfig);
    // The machines run in this process, so a talosctl that has called one is alive at this moment.
    lab.sim.journal.watch(() => this.#glance());
  }

  /** Runs a workflow, and returns its result, or the type and message of its failure. */
  async run(type: string, input: unknown = this.lab.spec, during?: (handle: WorkflowHandle) => Promise<unknown>) {
    const { service, id } = this.lab;
    const handle = await service.start(type, input, type === 'firstBoot' || type === 'rollConfig' ? id : undefined);
    const outcome = handle
      .result()
      .catch(({ cause }) => ({ type: cause?.type ?? cause?.name, message: cause?.message }));
    const glancing = setInterval(() => this.#glance(), 40);
    const meanwhile = during?.(handle);
    try {
      do await this.exposure.addPending(service.client, handle).catch(() => {});
      while (await Promise.race([outcome.then(() => false), sleep(1000, true)]));
      await meanwhile;
    } finally {
      clearInterval(glancing);
    }
    await this.exposure.addPending(service.client, handle);
    await this.exposure.addHistory(service.client, handle);
    await this.#markCredentials();
    return outcome;
  }

  async leaks(): Promise<string[]> {
    const { lab, exposure } = this;
    for (const folder of ['audit', 'state']) await this.#addRecords(folder);
    exposure.add('record', JSON.stringify(await lab.ledger()));
    exposure.add('log', lab.service.log());
    exposure.addFiles(this.#folder);
    exposure.addFiles(lab.service.home);
    return exposure.leaks(this.secrets);
  }

  async #addRecords(folder: string): Promise<void> {
    for (const name of await this.lab.service.store.list(this.lab.path(folder))) {
      if (name.endsWith('/')) await this.#addRecords(`${folder}/${name.slice(0, -1)}`);
      // The backup key is the one secret that the worker keeps among its records.
      else if (`${folder}/${name}` !== BACKUP_KEY)
        this.exposure.add('record', JSON.stringify(await this.lab.get(`${folder}/${name}`)));
    }
  }

  async #markCredentials(): Promise<void> {
    for (const key of ['kubeconfig', 'talosconfig']) {
      const text = (await this.lab.get(key))?.[key];
      if (text?.startsWith('apiVersion') || text?.startsWith('context'))
        this.secrets.markFields(`the stored ${key}`, text);
    }
  }

  #glance(): void {
    this.exposure.addProcesses(this.lab.service.worker.pid);
    this.exposure.addFiles(this.#folder);
  }
}

/** One worker for a test file. It logs in to a real Vault under the shipped policy, and has its own home and temporary folder. */
export function watching() {
  const folder = scratchFolders()();
  let vault: TestVault;
  let login: Record<string, string>;
  const { lab } = harness(async () => {
    vault = await startVault();
    await vault.putPolicy('firstboot', readFileSync(new URL('../../deploy/policy.hcl', import.meta.url), 'utf8'));
    login = await vault.createAppRole(['firstboot']);
    return { env: vault.env(), workerEnv: { ...login, TMPDIR: folder, HOME: folder } };
  });
  afterAll(() => vault.stop());

  /** `options` may mark secrets of its own. Every config gets marked ones in its free text. */
  const watch = async (options: (secrets: Secrets) => LabOptions = () => ({})): Promise<Watched> => {
    const secrets = new Secrets();
    const manifest = {
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: { name: 'a', namespace: 'default' },
      stringData: { a: secrets.mark('the inline manifest') },
    };
    const patch = {
      machine: {
        files: [{ path: '/var/a', op: 'create', permissions: 0o600, content: secrets.mark('the file content') }],
        env: { https_proxy: `http://user:${secrets.mark('the proxy password')}@proxy.example` },
        registries: {
          config: { 'registry.example': { auth: { username: 'a', password: secrets.mark('the registry password') } } },
        },
      },
      cluster: { inlineManifests: [{ name: 'a', contents: JSON.stringify(manifest) }] },
    };
    const given = options(secrets);
    const made = await lab({ ...given, configs: { patch, ...given.configs } });
    secrets.mark('the store login', login['VAULT_SECRET_ID']);
    return new Watched(made, secrets, folder);
  };
  return Object.assign(watch, { vault: () => vault });
}
