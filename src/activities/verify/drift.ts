import { digestOf } from '../../adapters/digest.js';
import { runRecord } from '../../adapters/store/run.js';
import { parseTalosYaml } from '../../adapters/talos/yaml.js';
import { diffConfigs } from '../../domain/config/diff.js';
import { changedSecrets } from '../../domain/config/secrets.js';
import { documentNameMask, type Sides } from '../../domain/diff/decrypted.js';
import { configMoves } from '../../domain/plan/held.js';
import { ADOPT_ADVICE } from '../../domain/rotation/record.js';
import type { Spec, SpecNode } from '../../domain/spec/schema.js';
import { type Finding, nodeFinding } from '../../domain/verify/report.js';
import { readSides } from '../diff/decrypted.js';
import type { ActivityContext } from '../runtime/context.js';
import { readPinnedConfig } from '../secrets.js';
import { attempt } from './attempt.js';

/** A report holds no more findings of one check, and each comparison parses two configs. */
const MOST_COMPARISONS = 100;
const RESTORE =
  'To bring it to its pin, run: firstboot up. To keep a change by hand, make it in the cluster file first.';

interface Difference {
  how: string;
  next: string;
}

function describe(liveText: string, pinnedText: string, sides: Sides): Difference {
  const [live, pinned] = [parseTalosYaml(liveText), parseTalosYaml(pinnedText)];
  if (!live.parsed || !pinned.parsed) return { how: ', and one of the two is not YAML', next: RESTORE };
  const { kind, ...diff } = diffConfigs(live.documents, pinned.documents);
  const paths = diff.paths.map(documentNameMask(live.documents, pinned.documents, sides));
  if (kind === 'cosmetic')
    return { how: ' only in comments, order or layout', next: 'To restore the pinned text, run: firstboot up' };
  if (changedSecrets(live.documents, pinned.documents).length > 0)
    return { how: ` in its secrets, at ${paths.join(', ')}`, next: `${ADOPT_ADVICE}. Otherwise see: firstboot plan` };
  if (kind === 'changed') return { how: ` at ${paths.join(', ')}`, next: RESTORE };
  return {
    how: ` only in Kubernetes image versions, as after talosctl upgrade-k8s, at ${paths.join(', ')}`,
    next: 'Set kubernetesVersion in the cluster file to the version that runs, then run: firstboot up',
  };
}

/** Compares the configs of nodes with their pins. Nodes that differ from one pin in one way share one comparison. */
export class DriftCheck {
  readonly #step: ActivityContext;
  readonly #spec: Spec;
  readonly #differences = new Map<string, Promise<Difference>>();

  constructor(step: ActivityContext, spec: Spec) {
    this.#step = step;
    this.#spec = spec;
  }

  /** `saved` is the config that the node has saved during this boot, if it has. */
  async findings(node: SpecNode, active: string | undefined, saved: string | undefined): Promise<Finding[]> {
    if (active === undefined)
      return [nodeFinding('unknown', node, 'did not report its config', 'Run again: firstboot verify')];
    const digest = digestOf(active);
    const atNextBoot = saved === undefined ? digest : digestOf(saved);
    const findings: Finding[] = [];
    if (digest !== node.configDigest) {
      const { how, next } = await this.#difference(node, active, digest);
      findings.push(nodeFinding('fail', node, `runs a config that differs from its pin${how}`, next));
    }
    if (atNextBoot === digest) return findings;
    const isPin = atNextBoot === node.configDigest;
    const evidence = `has ${isPin ? 'its pinned config' : 'a config that is not its pin'} staged, which takes effect at its next reboot`;
    const next = isPin
      ? 'To reboot it with the guards of a roll, set its mode to reboot, then run: firstboot up'
      : 'Before it reboots, see what differs with: firstboot plan';
    return [...findings, nodeFinding('fail', node, evidence, next)];
  }

  #difference(node: SpecNode, active: string, digest: string): Promise<Difference> {
    const key = `${digest} ${node.configDigest}`;
    const known = this.#differences.get(key);
    if (known) return known;
    if (this.#differences.size >= MOST_COMPARISONS)
      return Promise.resolve({ how: '', next: 'See the paths with: firstboot plan' });
    const { store } = this.#step;
    const compare = async (): Promise<Difference> => {
      const { value: run } = await runRecord(store, this.#spec).read();
      if (configMoves(run?.plan.steps ?? []).some(({ name, to }) => name === node.name && to === digest))
        return {
          how: ', and is from a run that has not finished',
          next: 'To finish it, run: firstboot continue, if it is paused, or else: firstboot up',
        };
      const [pin, sidesOf] = await Promise.all([
        readPinnedConfig(this.#step, this.#spec, node),
        readSides(store, this.#spec),
      ]);
      return describe(active, pin, sidesOf(digest));
    };
    // The digests have proved the drift, so a pin that cannot be read only costs the paths.
    const difference = attempt(this.#step, 'the store', compare).then((it) =>
      it.ok
        ? it.value
        : { how: ', which the store does not give for a comparison', next: 'See why with: firstboot plan' },
    );
    this.#differences.set(key, difference);
    return difference;
  }
}
