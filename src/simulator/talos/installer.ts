import { at, text } from '../data.js';
import type { Machine } from '../machine.js';
import { RELEASES } from '../options.js';
import type { TalosImage } from '../registry.js';
import { firstRelease } from './validate.js';

const minorOf = (version: string): number => Number(version.split('.')[1]);

/** An installer takes a node that is up to two minor versions older, or one newer. */
function errorOf(machine: Machine, image: TalosImage): string | undefined {
  const { faults, config = machine.stored.config } = machine;
  const kinds = config?.documents.map((document) => text(document, 'kind')) ?? [];
  const unknown = kinds.find((kind) => firstRelease(kind) > image.version);
  if (unknown) return `error loading machine configuration: "${unknown}" "v1alpha1": not registered`;
  // The installer validates in the platform's own mode, also where Talos is on the disk already.
  const namesDisk = config?.install.disk || config?.install.selector !== undefined;
  const needsDisk = machine.mode === 'metal' && (image.version !== '1.14' || at(config?.main, 'machine.install'));
  if (needsDisk && !namesDisk)
    return 'machine configuration is invalid: 1 error occurred:\n\t* either install disk or diskSelector should be defined';
  const [oldest, newest] = RELEASES[image.version].kubernetesMinors;
  const kubernetes = minorOf(config?.kubernetesVersion ?? '');
  if (image.version === '1.14' && (kubernetes < oldest || kubernetes > newest))
    return `machine configuration is invalid: version of Kubernetes is too ${kubernetes < oldest ? 'old' : 'new'} to be used with Talos ${image.tag.slice(1)}`;
  if (minorOf(machine.version) > minorOf(image.version) + 1)
    return `pre-flight checks failed: host version ${machine.tag.slice(1)} is too new to downgrade to Talos ${image.tag.slice(1)}`;
  return faults.upgrade === 'install-fails' ? 'failed to install bootloader: no space left on device' : undefined;
}

/** Writes an image into the other boot slot, or returns the installer's error. Only `legacy` passes kernel arguments. */
export function runInstaller(machine: Machine, reference: string, flow: 'legacy' | 'lifecycle'): string | undefined {
  const image = machine.world.registry.installer(reference);
  const error = image ? errorOf(machine, image) : 'exec /bin/installer: no such file or directory';
  const { slots, config = machine.stored.config } = machine;
  if (image && !error) slots.install(flow === 'legacy' ? slots.withKernelArgs(image, config) : image);
  else machine.record('upgrade-failed', error);
  return error;
}
