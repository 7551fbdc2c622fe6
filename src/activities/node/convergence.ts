import type { Reading } from '../../adapters/talos/port.js';
import { at, textAt } from '../../domain/config/tree.js';
import { configDigestOf, stageOf } from './observe.js';

export const CONVERGENCE = ['machineStatus', 'activeConfig', 'cri', 'unattendedInstall'] as const;

export type Convergence =
  | { state: 'converged' }
  | { state: 'differs'; digest: string }
  | { state: 'install-failed' }
  | { state: 'waiting'; phase: string; reason: string };

/**
 * Whether a node of ours has finished taking its config. The digest alone is not enough: from Talos 1.13 it matches
 * while the node is still installing, and on 1.14 the stage does not show the install.
 */
export function convergenceOf(resources: Reading<(typeof CONVERGENCE)[number]>['resources'], pin: string): Convergence {
  const waiting = (phase: string, reason: string): Convergence => ({ state: 'waiting', phase, reason });
  const digest = configDigestOf(resources.activeConfig);
  if (digest === undefined) return waiting('booting', 'it to report its config');
  if (digest !== pin) return { state: 'differs', digest };

  const [install] = resources.unattendedInstall;
  const installPhase = install ? textAt(install.spec, 'phase') : 'installed';
  if (installPhase === 'failed') return { state: 'install-failed' };
  if (installPhase === 'waiting-for-reboot') return waiting('installing', 'the reboot that ends its install');
  if (installPhase === 'installing') return waiting('installing', 'its install to finish');
  if (installPhase !== 'installed')
    return waiting('installing', 'its install to begin, which needs a disk that matches its selector');

  const stage = stageOf(resources.machineStatus);
  if (stage === 'installing') return waiting('installing', 'its install to finish');
  if (stage !== 'booting' && stage !== 'running') return waiting('booting', `it to leave the stage "${stage}"`);
  const cri = resources.cri[0]?.spec;
  return at(cri, 'running') === true && at(cri, 'healthy') === true
    ? { state: 'converged' }
    : waiting('booting', 'its container runtime to be healthy');
}
