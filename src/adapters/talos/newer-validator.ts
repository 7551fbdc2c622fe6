// A worker serves clusters of any supported Talos, and its own talosctl refuses what only a newer one knows.
import { documentsOfKind, mainDocument, textAt } from '../../domain/config/tree.js';
import type { Environment } from '../home.js';
import { ensureTalosctl, knows, needsOwnTalosctl } from '../programs/talosctl.js';
import { documentsIn } from './yaml.js';
import { createTalos, type Talos } from './talos.js';

/** A spec has no talosVersion, but each config names its installer. */
function talosVersionOf(config: string): string | undefined {
  const documents = documentsIn(config);
  const image =
    textAt(documentsOfKind(documents, 'UnattendedInstallConfig')[0], 'installer.image') ??
    textAt(mainDocument(documents), 'machine.install.image');
  return /:(v\d+\.\d+\.\d+(-(alpha|beta|rc)\.\d+)?)(@|$)/.exec(image ?? '')?.[1];
}

/** Where a config is refused and is for a newer Talos, that version's talosctl has the last word. */
export function withNewerValidator(talos: Talos, env: Environment): Talos {
  const validators = new Map<string, Promise<Talos>>();
  const validatorFor = async (version: string): Promise<Talos> => {
    if (knows(await talos.checkTool(), version)) return talos;
    const newer = createTalos({ talosctl: await ensureTalosctl(version, env) });
    await newer.checkTool();
    return newer;
  };
  return {
    ...talos,
    async validate(config, call) {
      const validation = await talos.validate(config, call);
      const version = validation.verdict === 'valid' ? undefined : talosVersionOf(config);
      if (!needsOwnTalosctl(version)) return validation;
      const finding = validators.get(version) ?? validatorFor(version);
      validators.set(version, finding);
      const validator = await finding.catch((error: unknown) => {
        validators.delete(version);
        throw error;
      });
      return validator === talos ? validation : validator.validate(config, call);
    },
  };
}
