import { digestOf } from '../../adapters/digest.js';
import { parseSecretYaml } from '../../adapters/yaml.js';
import { diffConfigs } from '../../domain/config/diff.js';
import type { SpecNode } from '../../domain/spec/schema.js';
import type { ClusterAccess } from '../../domain/spec/views.js';
import { type Finding, nodeFinding } from '../../domain/verify/report.js';
import { readPinnedConfig } from '../store/secrets.js';
import type { Step } from '../runtime/step.js';
import { attempt } from './attempt.js';

/** A report holds no more findings of one check, and each comparison parses two configs. */
const MOST_COMPARISONS = 100;
const RESTORE =
  'To bring it to its pin, run: firstboot up. To keep a change by hand, make it in the cluster file first.';

interface Difference {
  how: string;
  next: string;
}

function describe(liveText: string, pinnedText: string): Difference {
  const [live, pinned] = [parseSecretYaml(liveText), parseSecretYaml(pinnedText)];
  if (!live.parsed || !pinned.parsed) return { how: ', and one of the two is not YAML', next: RESTORE };
  const { kind, paths } = diffConfigs(live.documents, pinned.documents);
  if (kind === 'cosmetic')
    return { how: ' only in comments, order or layout', next: 'To restore the pinned text, run: firstboot up' };
  if (kind === 'changed') return { how: ` at ${paths.join(', ')}`, next: RESTORE };
  return {
    how: ` only in Kubernetes image versions, as after talosctl upgrade-k8s, at ${paths.join(', ')}`,
    next: 'Set kubernetesVersion in the cluster file to the version that runs, then run: firstboot up',
  };
}

/** Compares the configs of nodes with their pins. Nodes that differ from one pin in one way share one comparison. */
export class DriftCheck {
  readonly #step: Step;
  readonly #access: ClusterAccess;
  readonly #differences = new Map<string, Promise<Difference>>();

  constructor(step: Step, access: ClusterAccess) {
    this.#step = step;
    this.#access = access;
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
    // The digests have proved the drift, so a pin that cannot be read only costs the paths.
    const difference = attempt(this.#step, 'the store', () => readPinnedConfig(this.#step, this.#access, node)).then(
      (pin) =>
        pin.ok
          ? describe(active, pin.value)
          : { how: ', which the store does not give for a comparison', next: 'See why with: firstboot plan' },
    );
    this.#differences.set(key, difference);
    return difference;
  }
}
