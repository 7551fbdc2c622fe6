import { caFingerprint } from '../../adapters/credentials/certificates.js';
import { type Authority, authorityOf } from '../../adapters/credentials/issue.js';
import { parseSecretYaml } from '../../adapters/yaml.js';
import { mainDocument, textAt } from '../../domain/config/tree.js';
import { type Problem, ProblemError } from '../../domain/problems.js';
import type { Core } from '../../domain/spec/views.js';
import type { Ports } from '../runtime/context.js';
import { collecting } from '../runtime/poll.js';
import { findText, pathText, readPinnedConfig } from '../secrets.js';

const BUNDLE_KEY = 'secrets';

function documentsOf(text: string | undefined): unknown[] {
  const yaml = parseSecretYaml(text ?? '');
  return yaml.parsed ? yaml.documents : [];
}

/**
 * The Talos CA with its key: from the secrets bundle, or else from a control plane's pinned config. The pin says which
 * CA the nodes trust, so a bundle from before a rotation is passed over.
 */
export async function readTalosAuthority(step: Pick<Ports, 'store'>, core: Core): Promise<Authority> {
  const problems: Problem[] = [];
  const [bundle] = documentsOf((await collecting(problems, () => findText(step, core, BUNDLE_KEY, ['secrets'])))?.text);
  const bundled = authorityOf(textAt(bundle, 'certs.os.crt'), textAt(bundle, 'certs.os.key'));
  for (const node of core.controlPlanes) {
    const config = mainDocument(documentsOf(await collecting(problems, () => readPinnedConfig(step, core, node))));
    const pinned = authorityOf(textAt(config, 'machine.ca.crt'), textAt(config, 'machine.ca.key'));
    if (pinned) return bundled && caFingerprint(bundled.crt) === caFingerprint(pinned.crt) ? bundled : pinned;
  }
  if (bundled) return bundled;
  const missing: Problem = {
    type: 'SecretMissing',
    message: `Neither ${pathText(core, BUNDLE_KEY)} nor a control plane's pinned config gives the key of the Talos CA. No talosconfig was issued.`,
    next: 'Store the secrets bundle there, in the field "secrets", or run: firstboot prepare',
  };
  throw new ProblemError(
    problems.find(({ type }) => type === 'StoreDenied' || type === 'StoreMisconfigured') ?? missing,
  );
}
