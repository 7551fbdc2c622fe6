import type { TalosCredentials } from '../../adapters/talos/port.js';
import { hardwareIn } from '../../domain/apply/members.js';
import { standingOf } from '../../domain/backup/life.js';
import { type BackupSummary, countsAsOurs, summaryOf } from '../../domain/backup/manifest.js';
import { doubtAbout } from '../../domain/backup/problems.js';
import { recordOf } from '../../domain/bootstrap/record.js';
import type { NodePlan } from '../../domain/plan.js';
import type { RestoreRequest } from '../../domain/restore/input.js';
import { decideRestore } from '../../domain/restore/plan.js';
import type { RestorePlan } from '../../domain/restore/types.js';
import type { Spec } from '../../domain/spec/schema.js';
import { coreOf } from '../../domain/spec/views.js';
import { checkPrepared } from '../apply/prepared.js';
import { findLatest, openBackup } from '../backup/open.js';
import { readOwner, withTarget } from '../backup/listing.js';
import { reserveBackup } from '../backup/reserve.js';
import { askSources } from '../backup/sources.js';
import { readLedger } from '../bootstrap/ledger.js';
import { controlTarget } from '../node/calls.js';
import { hardwareOf, IDENTITY, SYSTEM_DISK, systemDiskOf } from '../node/hardware.js';
import { readClusterFacts } from '../preflight/inputs.js';
import { joiningProblems } from '../preflight/joining.js';
import { preflight } from '../preflight/preflight.js';
import { despiteOutages } from '../runtime/poll.js';
import type { Step } from '../runtime/step.js';
import { readTalosconfig } from '../store/secrets.js';
import { readSituation } from './situation.js';

interface Chosen {
  location: string;
  snapshot: BackupSummary;
  warnings: string[];
}

/** While a restore is unfinished, `latest` stays the snapshot that it began with. */
async function choose(step: Step, spec: Spec, idHash: string, wanted: string): Promise<Chosen> {
  const key = { cluster: spec.cluster, idHash };
  const [record, owner] = await Promise.all([readLedger(step, key).then(recordOf), readOwner(step, key)]);
  const named = wanted === 'latest' ? record?.state === 'restoring' && record.restore?.snapshot : wanted;
  return withTarget(step, spec, async (target) => {
    const { id, newer } = named ? { id: named, newer: [] } : await findLatest(target, owner);
    if (step.lock) await reserveBackup(step, spec, { id, location: target.location });
    const snapshot = summaryOf((await openBackup(step, coreOf(spec), target, { id, idHash })).manifest);
    const passedOver = newer.find((it) => !countsAsOurs(it));
    const lastResort = newer.filter(countsAsOurs).find((it) => it.state === 'whole' && it.kind === 'last-resort');
    const warnings = [
      standingOf(snapshot, owner.life, step.now()).otherLife &&
        'The backup is of another life of this cluster than the ledger has. The cluster becomes that one, and latest with it.',
      passedOver && `The backup ${passedOver.id} ${doubtAbout(passedOver)}. It is used only where it is named.`,
      lastResort &&
        `The last resort ${lastResort.id} is newer. It is from a member without a leader, and is used only where it is named.`,
      snapshot.kind === 'last-resort' &&
        `The backup is a last resort: ${snapshot.node} had no leader, so it may lack writes that etcd had taken.`,
    ];
    return { location: target.location, snapshot, warnings: warnings.filter((it) => typeof it === 'string') };
  });
}

async function identify(step: Step, spec: Spec, credentials: TalosCredentials, node: NodePlan): Promise<NodePlan> {
  if (node.role !== 'controlplane' || node.state !== 'configured') return node;
  const answer = await step.talos.read(controlTarget(step, spec, node.address, credentials), [
    ...IDENTITY,
    ...SYSTEM_DISK,
  ]);
  const resources = answer.ok ? answer.value.resources : undefined;
  return resources ? { ...node, hardware: hardwareOf(resources), systemDisk: systemDiskOf(resources) } : node;
}

/** Finds the snapshot and what a restore of it would do. It downloads no snapshot, and changes no machine. */
export async function makeRestorePlan(
  step: Step,
  { spec, request }: { spec: Spec; request: RestoreRequest },
): Promise<RestorePlan> {
  const { reach } = spec.timeouts;
  const core = coreOf(spec);
  const { facts, identity, ...chosen } = await despiteOutages(step, reach, async () => {
    if (!step.lock) await checkPrepared(step, spec, { planOnly: true });
    const cluster = await readClusterFacts(step, core);
    return { ...cluster, ...(await choose(step, spec, cluster.identity.idHash, request.snapshot)) };
  });
  const found = await preflight(step, spec);
  return despiteOutages({ ...step, startedAt: step.now() }, reach, async () => {
    const { credentials } = await readTalosconfig(step, spec);
    const nodes = await Promise.all(found.nodes.map((node) => identify(step, spec, credentials, node)));
    const controlPlanes = nodes.filter(({ role }) => role === 'controlplane');
    const blank = controlPlanes.filter(({ state }) => state === 'maintenance').map(({ address }) => address);
    const situation = await readSituation(step, { core, identity }, credentials, blank);
    const ailing = situation.declared.some(({ state }) => state === 'data');
    return decideRestore(spec, request, {
      ...chosen,
      canSave: !ailing || (await askSources(step, core, credentials, identity.idHash)).sources.length > 0,
      found: { ...found, identity, nodes },
      joining: await joiningProblems(core, facts),
      situation,
      hardware: Object.fromEntries(controlPlanes.map((node) => [node.address, hardwareIn(node)])),
      kubernetesVersion: facts.kubernetesVersions['kube-apiserver'],
      token: `${step.runId}@${step.now()}`,
    });
  });
}
