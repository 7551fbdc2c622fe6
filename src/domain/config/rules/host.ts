// Settings of the kernel, the clock, the proxy and containerd that Talos takes and then ignores, or fails on in its log.
import { addressWithin } from '../../address.js';
import { contains, parseRange } from '../../mesh/range.js';
import { itemsOf } from '../kubernetes/refused.js';
import type { Entry } from '../setting.js';
import { clusterAddressOf, controlPlanesOf, type Fault, rule, type RuleNode, shown, when } from './rule.js';

const badParameter = rule('kernel-parameter-name', 'warn', ({ settings }) =>
  (
    [
      ['/proc/sys', settings.sysctls, /^\/?(abi|crypto|debug|dev|fs|kernel|net|sunrpc|user|vm|xen)[./][^\s=]+$/],
      [
        '/sys',
        settings.sysfs,
        /^\/?(block|bus|class|dev|devices|firmware|fs|hypervisor|kernel|module|power)[./][^=]+$/,
      ],
    ] as const
  ).flatMap(([folder, entries, form]) =>
    entries.flatMap(({ field, value }) =>
      when(!form.test(value), {
        what: `sets ${shown(value, /^[a-z/][a-z0-9_-]*([./][a-z0-9_-]+)+$/, 'a parameter')}, which is nothing under ${folder}`,
        remedy: `Write the path below ${folder}, with dots`,
        field,
        value,
      }),
    ),
  ),
);

/** The id of the schematic that adds nothing. */
const PLAIN = '376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba';
const FROM_EXTENSIONS = /^(zfs|drbd|nvidia|i915|amdgpu|btrfs|thunderbolt|uinput|gasket|apex)([_-]\w+)?$/;

function hasNoExtensions({ settings, platform = 'metal' }: RuleNode): boolean {
  const image = settings.installImage[0]?.value ?? '';
  // A cloud's disk image may have extensions that the installer in its config lacks.
  return platform === 'metal' && (/^ghcr\.io\/siderolabs\/installer[:@]/.test(image) || image.includes(PLAIN));
}

const noExtension = rule('extension-missing', 'warn', (node) => {
  const { modules, extensionServices, installExtensions } = node.settings;
  const remedy = "Put the extension in the node's schematic";
  const needs = [
    ...modules.filter(({ value }) => FROM_EXTENSIONS.test(value)).map((it) => ['loads the module', it] as const),
    ...extensionServices.map((it) => ['configures the service', it] as const),
  ];
  return [
    ...installExtensions.slice(0, 1).map(({ field }) => ({
      what: 'lists extensions under machine.install, which Talos ignores',
      remedy,
      field,
    })),
    ...(hasNoExtensions(node) ? needs : []).map(([verb, setting]) => ({
      what: `${verb} ${shown(setting.value, /^[a-z][a-z0-9_-]{0,39}$/, 'of an extension')}, and its installer has no extensions`,
      remedy,
      ...setting,
    })),
  ];
});

const ignoredArguments = rule('kernel-arguments-ignored', 'warn', ({ settings, machine }) =>
  when(settings.kernelArguments.length > 0 && machine?.installs && (machine.bootedWithUki || machine.secureBoot), {
    what: 'has extraKernelArgs, which Talos ignores on a machine that boots with UEFI',
    remedy: "Put them in the node's schematic",
    ...settings.kernelArguments[0],
  }),
);

const badTimeServer = rule('time-server-name', 'confirm', ({ settings: { timeServers, waitsForTime } }) => {
  const bad = timeServers.filter(
    ({ value }) => !/^([\w.-]+(:\d+)?|\[?[\da-f.]*:[\da-f.]*:[\w:.%\]]*|\/dev\/\S+)$/i.test(value),
  );
  return bad.map((server): Fault => ({
    what: 'has a time server that is neither a name nor an address. The kubelet and etcd start only once the clock is in sync',
    remedy: 'Write one bare name or address in each entry',
    ...server,
    unsure: !waitsForTime || bad.length < timeServers.length,
  }));
});

const oldRuntimeSettings = rule('cri-customization-ignored', 'warn', ({ settings }) =>
  settings.oldCriSettings.map((place) => ({
    what: 'sets options of containerd under io.containerd.grpc.v1.cri, where containerd 2 no longer reads them',
    remedy: 'Move them under io.containerd.cri.v1.images or io.containerd.cri.v1.runtime',
    ...place,
  })),
);

/** Whether Go goes past the proxy for the address. */
function isExempt(address: string, noProxy: readonly string[]): boolean {
  return (
    /^(127\.|::1$)/.test(address) ||
    noProxy.some((it) => {
      const range = parseRange(it);
      return it === '*' || (range ? contains(range, address) : addressWithin(it) === address);
    })
  );
}

const proxiedCluster = rule('proxy-for-cluster', 'warn', (node, cluster) => {
  const variable = (name: string): Entry | undefined =>
    node.settings.proxy.find(({ value }) => value.toLowerCase() === name);
  const [proxy, noProxy] = [variable('https_proxy'), variable('no_proxy')];
  if (!proxy?.values[0]) return [];
  const exempt = noProxy ? itemsOf(noProxy) : [];
  const proxied = controlPlanesOf(cluster).filter(
    (it) => it !== node && !isExempt(clusterAddressOf(it, cluster), exempt),
  );
  return when(proxied.length > 0, {
    what: 'has a proxy, and no_proxy does not list the control planes, so etcd and the requests for certificates go through it',
    remedy: "Add the nodes' subnet and the pod and service ranges to no_proxy",
    field: proxy.field,
    value: proxy.value,
  });
});

export const HOST_RULES = [
  proxiedCluster,
  badParameter,
  noExtension,
  ignoredArguments,
  badTimeServer,
  oldRuntimeSettings,
];
