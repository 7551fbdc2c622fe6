import { caFingerprint } from '../../adapters/credentials/certificates.js';
import { type Authority, authorityOf } from '../../adapters/credentials/issue.js';
import { documentsIn } from '../../adapters/talos/yaml.js';
import { at, documentsOfKind, mainDocument, textAt } from '../../domain/config/tree.js';
import { type Problem, ProblemError } from '../../domain/problems.js';
import type { Core } from '../../domain/spec/views.js';
import type { Ports } from '../runtime/context.js';
import { collecting } from '../runtime/poll.js';
import { findText, pathText, readPinnedConfig } from '../secrets.js';

const BUNDLE_KEY = 'secrets';

/** Where each CA is: in the bundle, in the v1alpha1 document, and in a document of Talos 1.14. */
const AUTHORITIES = {
  Talos: { bundle: 'certs.os', config: 'machine.ca', kind: '' },
  Kubernetes: { bundle: 'certs.k8s', config: 'cluster.ca', kind: 'KubeAPIServerCAConfig' },
};

/**
 * A CA with its key: from the secrets bundle, or else from a control plane's pinned config. The pin says which
 * CA the nodes trust, so a bundle from before a rotation is passed over.
 */
export async function readAuthority(
  step: Pick<Ports, 'store'>,
  core: Core,
  of: keyof typeof AUTHORITIES,
): Promise<Authority> {
  const place = AUTHORITIES[of];
  const within = (value: unknown, crt = 'crt'): Authority | undefined =>
    authorityOf(textAt(value, crt), textAt(value, 'key'));
  const problems: Problem[] = [];
  const [bundle] = documentsIn((await collecting(problems, () => findText(step, core, BUNDLE_KEY, ['secrets'])))?.text);
  const bundled = within(at(bundle, place.bundle));
  for (const node of core.controlPlanes) {
    const documents = documentsIn(await collecting(problems, () => readPinnedConfig(step, core, node)));
    const pinned =
      within(at(documentsOfKind(documents, place.kind)[0], 'issuingCA'), 'cert') ??
      within(at(mainDocument(documents), place.config));
    if (pinned) return bundled && caFingerprint(bundled.crt) === caFingerprint(pinned.crt) ? bundled : pinned;
  }
  if (bundled) return bundled;
  const missing: Problem = {
    type: 'SecretMissing',
    message: `Neither ${pathText(core, BUNDLE_KEY)} nor a control plane's pinned config gives the key of the ${of} CA. Nothing was issued.`,
    next: 'Store the secrets bundle there, in the field "secrets", or run: firstboot prepare',
  };
  throw new ProblemError(
    problems.find(({ type }) => type === 'StoreDenied' || type === 'StoreMisconfigured') ?? missing,
  );
}
