import { isIP } from 'node:net';
import { imageVersion, type Config } from '../config.js';
import { at, text } from '../data.js';
import { installDisk } from '../disks.js';
import type { Machine } from '../machine.js';
import { bare } from '../network.js';
import { RELEASES, type TalosVersion } from '../options.js';
import { errorList, Status } from './status.js';

export function firstRelease(kind: string): TalosVersion {
  if (kind === 'KubeSpanConfig' || kind === 'KubeSpanEndpointsConfig') return '1.13';
  return /^(Kube|Discovery|UnattendedInstall)/.test(kind) ? '1.14' : '1.12';
}

function containerErrors({ main, documents }: Config): string[] {
  const hostDns =
    documents.find((document) => document['kind'] === 'ResolverConfig')?.['hostDNS'] ??
    at(main, 'machine.features.hostDNS');
  return [
    at(hostDns, 'enabled') !== true &&
      'feature HostDNS should be enabled in container mode (.machine.features.hostDNS.enabled)',
    at(hostDns, 'forwardKubeDNSToHost') !== true &&
      'feature HostDNS should forward kube-dns to host in container mode (.machine.features.hostDNS.forwardKubeDNSToHost)',
  ].filter((error) => error !== false);
}

function staticErrors(machine: Machine, config: Config): string[] {
  if (!config.main['machine']) return ['machine instructions are required'];
  const { disk, selector } = config.install;
  const needsDisk = machine.mode === 'metal' && !machine.installed;
  const addresses = [
    ...config.staticAddresses,
    ...config.wireguard.flatMap((link) => link.addresses),
    ...[...config.etcdSubnets, ...config.kubeletSubnets].map((subnet) => subnet.replace(/^!/, '')),
  ];
  return [
    !config.controlPlane && config.type !== 'worker' && `unknown machine type "${config.type}"`,
    !config.ca.crt && 'issuing CA or some accepted CAs are required (.machine.ca, machine.acceptedCAs)',
    config.controlPlane && !config.ca.key && 'issuing CA key is required for controlplane nodes (.machine.ca.key)',
    !URL.canParse(config.endpoint) && 'cluster controlplane endpoint is required',
    needsDisk && !disk && selector === undefined && 'either install disk or diskSelector should be defined',
    ...(machine.mode === 'container' ? containerErrors(config) : []),
    ...addresses.map((address) => !isIP(bare(address)) && `invalid address "${address}"`),
  ].filter((error) => error !== false);
}

/** What needs the machine, and so is beyond `talosctl validate`. A path to a missing disk passes, as in Talos. */
function runtimeErrors(machine: Machine, config: Config): string[] {
  const { tag } = machine;
  const [oldest, newest] = RELEASES[machine.version].kubernetesMinors;
  const { selector, unattended } = config.install;
  const errors: string[] = [];
  if (selector !== undefined && !installDisk(machine.disks, config.install) && !unattended && !machine.installed) {
    errors.push(`no disks matched the expression: ${JSON.stringify(selector)}`);
  }
  const versionOf = (component: string): string => imageVersion(text(config.main, `cluster.${component}.image`));
  const versions = {
    kubelet: config.kubernetesVersion,
    'kube-apiserver': versionOf('apiServer'),
    'kube-controller-manager': versionOf('controllerManager'),
    'kube-scheduler': versionOf('scheduler'),
  };
  for (const [name, version] of Object.entries(versions)) {
    const minor = Number(version.split('.')[1]);
    if (!version || (minor >= oldest && minor <= newest)) continue;
    const verdict = `is too ${minor < oldest ? 'old' : 'new'} to be used with Talos ${tag.slice(1)}`;
    errors.push(`${name} image is not valid: version of Kubernetes ${version.slice(1)} ${verdict}`);
  }
  return errors;
}

export function validate(machine: Machine, config: Config): void {
  const early = machine.phase === 'maintenance' && machine.version === '1.12';
  const unknown = config.documents
    .map((document) => text(document, 'kind'))
    .find((kind) => firstRelease(kind) > machine.version);
  if (unknown) {
    const message = `"${unknown}" "v1alpha1": not registered`;
    throw early ? new Status('Unknown', `failed to parse config: ${message}`) : new Status('InvalidArgument', message);
  }
  const refuse = (prefix: string, errors: string[]): void => {
    if (errors.length > 0) throw new Status('InvalidArgument', `${early ? prefix : ''}${errorList(errors)}`);
  };
  refuse('configuration validation failed: ', staticErrors(machine, config));
  refuse('runtime configuration validation failed: ', runtimeErrors(machine, config));
}
