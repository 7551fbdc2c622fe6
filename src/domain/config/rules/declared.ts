// The finished config against what cluster.yaml declares.
import { addressWithin } from '../../address.js';
import type { InstallTarget } from '../facts.js';
import { holdsAddress } from '../links.js';
import { type Fault, type Rendered, rule, type Rule, type RuleNode, when } from './rule.js';

function renderedRule(name: string, level: Rule['level'], check: (node: RuleNode, file: Rendered) => Fault[]): Rule {
  return rule(name, level, (node) => (node.declared?.rendered ? check(node, node.declared.rendered) : []));
}

function isSameDisk(declared: InstallTarget, found: InstallTarget): boolean {
  if (declared.by === 'path') return found.by === 'path' && found.path === declared.path;
  if (declared.by === 'expression') return found.by === 'expression' && found.expression === declared.expression;
  if (declared.by !== 'selector') return true;
  const holds = ([key, value]: [string, unknown]): boolean =>
    found.by === 'selector' && String(found.selector[key]) === value;
  return Object.entries(declared.selector).every(holds);
}

const DISK_FIELDS = {
  path: 'machine.install.disk',
  selector: 'machine.install.diskSelector',
  expression: 'UnattendedInstallConfig.provisioning.diskSelector',
  nothing: 'machine.install',
};

const otherDisk = renderedRule('patch-overrides-disk', 'always', ({ facts }, { install }) =>
  when(!isSameDisk(install, facts.install), {
    what: 'would erase another disk than the declared one',
    remedy: 'Take the disk out of the patches',
    field: DISK_FIELDS[facts.install.by],
  }),
);

const twoHostnames = renderedRule('patch-sets-hostname', 'always', ({ settings }) => {
  const legacy = settings.hostname.find(({ field }) => field.startsWith('machine.'));
  return when(legacy && settings.kinds.includes('HostnameConfig'), {
    what: "has a second hostname from a patch, but the node's name is its hostname",
    remedy: 'Take that out',
    ...legacy,
  });
});

const otherHostname = renderedRule('hostname-differs', 'warn', ({ name, facts, settings }) =>
  when(facts.hostname !== name, {
    what: "has another hostname than the node's name",
    remedy: 'Name the node as its host is named, and take the hostname out of the patch',
    field: settings.hostname[0]?.field ?? 'HostnameConfig',
  }),
);

function override(differs: unknown, name: string, field: string | undefined): Fault[] {
  return when(differs, {
    what: `does not have the ${name} that the cluster file declares, since a patch overrides it`,
    remedy: `Write the value in the file's ${name}, and take it out of the patch`,
    field,
  });
}

const sameUrl = (a: string, b: string): boolean => a.replace(/\/$/, '').toLowerCase() === b.toLowerCase();

const overridesCluster = renderedRule('patch-overrides-cluster', 'refuse', ({ role, facts, settings }, file) => [
  ...override(
    role === 'controlplane' && !sameUrl(facts.endpoint ?? file.endpoint, file.endpoint),
    'endpoint',
    settings.endpoint[0]?.field,
  ),
  ...override((facts.clusterName ?? file.cluster) !== file.cluster, 'cluster', settings.clusterName[0]?.field),
]);

const IMAGES: Record<string, string> = {
  kubelet: 'machine.kubelet.image',
  'kube-apiserver': 'cluster.apiServer.image',
  'kube-controller-manager': 'cluster.controllerManager.image',
  'kube-scheduler': 'cluster.scheduler.image',
};

const overridesNode = renderedRule('patch-overrides-file', 'confirm', ({ address, role, facts, settings }, file) => {
  const [image] = settings.installImage;
  const { links } = settings.network;
  const release = (version: string): string | undefined => /\d+\.\d+\.\d+/.exec(version)?.[0];
  const nameservers = settings.nameservers.map(({ value }) => addressWithin(value));
  return [
    ...Object.entries(facts.kubernetesVersions).flatMap(([component, version]) =>
      override(
        (role === 'controlplane' || component === 'kubelet') && release(version) !== release(file.kubernetesVersion),
        'kubernetesVersion',
        IMAGES[component],
      ),
    ),
    ...override(
      file.installer && image && !image.value.includes(file.installer),
      'installImage or schematic',
      image?.field,
    ),
    ...override(
      file.nameservers.some((it) => !nameservers.includes(it)),
      'nameservers',
      settings.nameservers[0]?.field ?? 'machine.network.nameservers',
    ),
    // A worker at another site may reach the API under another address.
    ...override(
      role === 'worker' && !sameUrl(facts.endpoint ?? file.endpoint, file.endpoint),
      'endpoint',
      settings.endpoint[0]?.field,
    ),
    ...override(file.vip && !facts.vips.includes(file.vip), 'vip', 'machine.network.interfaces.vip'),
    ...override(
      file.isStatic && !links.some((link) => holdsAddress(link, address)),
      'address',
      'machine.network.interfaces',
    ),
  ];
});

const installerVersion = renderedRule('installer-version', 'warn', ({ settings }, { talosVersion }) =>
  settings.installImage.slice(0, 1).flatMap((image) =>
    when(!`${image.value}@`.includes(`:${talosVersion}@`), {
      what: `installs an image whose tag is not ${talosVersion}`,
      remedy: 'Make the tag and talosVersion agree',
      ...image,
    }),
  ),
);

const endpointPort = renderedRule('endpoint-port', 'warn', ({ settings: { apiPort } }, file) => {
  const port = Number(apiPort[0]?.value) || 6443;
  return when(file.servesEndpoint && !file.endpoint.endsWith(`:${port}`), {
    what: `serves the Kubernetes API on port ${port}, which is not the endpoint's`,
    remedy: "Correct the endpoint's port",
    ...apiPort[0],
  });
});

const gatewayOffLink = renderedRule('gateway-outside-subnet', 'warn', (_node, file) =>
  when(file.isGatewayOffLink, {
    what: "has a gateway outside the node's subnet",
    remedy: 'Check the gateway, and the prefix length of the address',
  }),
);

const everyLink = renderedRule('link-not-named', 'warn', ({ settings }, file) =>
  when((file.isStatic || file.vip) && !file.namesLink && settings.network.uplink === undefined, {
    what: 'puts its static address or the VIP on every physical link',
    remedy: 'On a machine with several, set interface or identity.mac',
  }),
);

const patchesIgnored = rule('patches-ignored', 'warn', ({ declared }) =>
  when(declared && !declared.rendered && declared.hasSharedPatches, {
    what: 'is already rendered, so the shared patches do not apply to it',
    remedy: 'Make the same change in the tool that renders it',
  }),
);

export const DECLARED_RULES = [
  otherDisk,
  twoHostnames,
  otherHostname,
  overridesCluster,
  overridesNode,
  installerVersion,
  endpointPort,
  gatewayOffLink,
  everyLink,
  patchesIgnored,
];
