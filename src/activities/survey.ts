// Gathers what a planner goes by. It changes nothing.
import { describeObject } from '../adapters/kubernetes/apply.js';
import { parseManifest } from '../adapters/kubernetes/manifest.js';
import { resolveEndpoint } from '../adapters/resolve-endpoint.js';
import { matchDiskExpression } from '../adapters/talos/disk-expression.js';
import { recordOf } from '../domain/bootstrap/record.js';
import { same } from '../domain/config/diff.js';
import type { ConfigFacts } from '../domain/config/facts.js';
import { MASK } from '../domain/diff/decrypted.js';
import type { ResolvedEndpoint } from '../domain/endpoint.js';
import { type CommandRequest, isErasing } from '../domain/plan/plan.js';
import type { ScheduleEdit } from '../domain/plan/steps.js';
import { heldFor, machineFor, standstillProblems, type Survey } from '../domain/plan/survey.js';
import { schematicsToCompare } from '../domain/preflight/booted-image.js';
import { PLAIN_SCHEMATIC, schematicOf } from '../domain/upgrade/installer.js';
import { wantedInstaller } from '../domain/upgrade/talos-guards.js';
import { isCniOnRecord } from './apply-cni.js';
import type { Cluster } from './cluster.js';
import { readDecrypted } from './diff/decrypted.js';
import { ledgerKey, readLedger } from './ledger.js';
import { checkContainerConfigs, type CheckedConfigs } from './pins.js';
import { readPinnedManifest } from './secrets.js';
import { type KubernetesFindings, surveyKubernetes, whatToAsk } from './survey-kubernetes.js';
import { MachineSurvey } from './survey-machines.js';
import { type Inputs, readInputs, readRecords, sendsConfigs } from './survey-store.js';

/** One plan's looks at a cluster. A later look asks again only the machines that have not answered. */
export class Surveyor {
  readonly #cluster: Cluster;
  readonly #request: CommandRequest;
  readonly #extensions = new Map<string, Promise<string[] | undefined> | undefined>();
  #inputs: Inputs | undefined;
  #asking: MachineSurvey;

  constructor(cluster: Cluster, request: CommandRequest) {
    this.#cluster = cluster;
    this.#request = request;
    this.#asking = new MachineSurvey(cluster, request);
  }

  async look(): Promise<Survey> {
    try {
      return await this.#look();
    } catch (error) {
      this.#inputs = undefined;
      this.#asking = new MachineSurvey(this.#cluster, this.#request);
      throw error;
    }
  }

  async #look(): Promise<Survey> {
    const [cluster, request] = [this.#cluster, this.#request];
    const { spec } = cluster;
    const inputs = (this.#inputs ??= await readInputs(cluster, request));
    const { identity, facts, pinsHold, hasCredentials } = inputs;
    const problems = [...inputs.problems];
    const records = await readRecords(cluster, { identity, problems });
    const { machines } = this.#asking;
    this.#asking.forget((machine) => !machine || 'reason' in machine);
    const schedules = this.#schedules();
    const [held, standstill] = [heldFor(request, records.applied), standstillProblems(request, records)];
    problems.push(...standstill);
    await this.#asking.leaveOut(held);
    if (pinsHold && standstill.length === 0) await this.#asking.askDeclared(inputs, records);
    const known = { spec, machines, held, ...records };
    const nodes = spec.nodes.map((node) => [node.name, machineFor(known, node)] as const);
    const running = new Map(nodes.flatMap(([name, it]) => (it?.state === 'running' ? [[name, it] as const] : [])));
    const hasRun =
      recordOf(records.ledger)?.state === 'confirmed' ||
      [...machines.values()].some((it) => it.state === 'running' && it.etcdMemberId);
    const manifest = pinsHold && sendsConfigs(request) ? await readPinnedManifest(cluster, spec) : undefined;
    const parsed = manifest === undefined ? '' : parseManifest(manifest);
    const objects = typeof parsed === 'string' ? undefined : parsed;
    const { kubernetes, cniIsDue }: KubernetesFindings =
      hasRun && hasCredentials && request.command !== 'retire' && standstill.length === 0
        ? await surveyKubernetes(
            { ...this.#asking.shortened(), held },
            {
              ...whatToAsk(request, running, records.applied),
              running,
              cni: objects,
            },
          )
        : { kubernetes: { state: 'unknown', reason: 'etcd has not been seen running' } };
    if (hasCredentials && pinsHold && problems.length === 0) await this.#asking.askLeaving({ ...known, kubernetes });
    // The ledger was read first, so a run that has written it since may have changed what the machines said.
    if (
      identity &&
      !cluster.lock &&
      records.ledger.state !== 'unreadable' &&
      !same(await readLedger(cluster, ledgerKey({ spec, identity })), records.ledger)
    ) {
      this.#asking.forget(() => true);
      return this.#look();
    }
    const checked = await inputs.configs;
    const secretNames = objects && (await readDecrypted(cluster.store, spec)).cniNames;
    const inContainers =
      checked.problems.length > 0
        ? []
        : await checkContainerConfigs(
            cluster,
            spec,
            (node) => (checked.nodes.length > 0 ? machineFor(known, node) : undefined),
            checked,
          );
    const live = [...running.values()].flatMap(({ etcd, endpoint }) =>
      etcd?.state === 'member' ? (endpoint ?? []) : [],
    );
    return {
      ...known,
      ...(!hasCredentials && { ledger: { state: 'unreadable', reason: 'no machine can be asked' } }),
      problems,
      identity,
      facts,
      configs: { ...checked, problems: [...checked.problems, ...inContainers] },
      kubernetes,
      endpoints: await Promise.all(
        [...new Set([identity?.endpoint ?? [], live].flat())].map((url) => this.#resolve(url, facts)),
      ),
      extensions: await this.#askFactory(checked, known),
      cni: objects && {
        objects: objects.map((it) =>
          describeObject(secretNames ? { ...it, name: MASK, namespace: it.namespace && MASK } : it),
        ),
        applied: cniIsDue === undefined ? hasRun && (await isCniOnRecord(cluster, spec)) : !cniIsDue,
      },
      schedules: await schedules,
      matchDisk: matchDiskExpression,
      now: cluster.now(),
    };
  }

  /** Only a removal, a hold and a cluster without discovery, depend on where the endpoint leads. */
  async #resolve(url: string, facts: ConfigFacts | undefined): Promise<ResolvedEndpoint> {
    const { command } = this.#request;
    return isErasing(command) || command === 'hold' || !facts?.discovery
      ? resolveEndpoint(url)
      : { url, addresses: [] };
  }

  /** A login that may not see the schedules changes none. */
  async #schedules(): Promise<ScheduleEdit[]> {
    const { command, spec } = this.#request;
    if (command !== 'apply' && command !== 'remove' && command !== 'replace' && command !== 'destroy') return [];
    return this.#cluster.runs.scheduleEdits(spec, command === 'destroy').catch(() => []);
  }

  /** Asks the Image Factory, once each, about the schematics that a machine has and is to get. */
  async #askFactory(
    { nodes }: CheckedConfigs,
    known: Pick<Survey, 'machines' | 'applied'>,
  ): Promise<Survey['extensions']> {
    const { extensionsOf, signal } = this.#cluster;
    const ids = nodes.flatMap(({ node, facts }) => {
      const machine = machineFor(known, node);
      if (machine?.state === 'maintenance') return schematicsToCompare(machine.image, facts.installer);
      const software = machine?.state === 'running' ? machine.comparison?.software : undefined;
      const [from, to] = software ? [schematicOf(software.running), wantedInstaller(software)?.build?.schematic] : [];
      return from && to && to !== from ? [from, to].filter((it) => it !== PLAIN_SCHEMATIC) : [];
    });
    for (const id of ids) if (!this.#extensions.has(id)) this.#extensions.set(id, extensionsOf?.(id, signal));
    const answers = await Promise.all([...this.#extensions].map(async ([id, answer]) => ({ id, names: await answer })));
    return new Map(answers.flatMap(({ id, names }) => (names ? [[id, names]] : [])));
  }
}
