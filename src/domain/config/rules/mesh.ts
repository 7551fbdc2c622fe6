// What a config must not contradict, for the mesh to work.
import { overlaps, rangeOf } from '../../mesh/range.js';
import { admitted } from './filters.js';
import { clusterRanges } from './ranges.js';
import { type Fault, rule, when } from './rule.js';

const rangeOverlap = rule('mesh-range-overlap', 'refuse', ({ settings }, { mesh }) =>
  mesh?.type === 'wireguard'
    ? clusterRanges(settings).flatMap(({ range, title, field, value }) =>
        when(overlaps(range, rangeOf(mesh.cidr)), {
          what: `has no room for the mesh: mesh.cidr ${mesh.cidr} overlaps ${title}`,
          remedy: 'Choose another range',
          field,
          value,
        }),
      )
    : [],
);

/** Talos does not notice a link that both forms of config define. */
const linkTaken = rule('mesh-link-taken', 'refuse', ({ settings }, { mesh }) => {
  if (mesh?.type !== 'wireguard') return [];
  const [first, second] = settings.network.links.filter(({ name }) => name === mesh.interface);
  return when(second, {
    what: 'already has a link of the name in mesh.interface',
    remedy: 'Rename one of the two',
    field: first?.field,
    value: mesh.interface,
  });
});

const bothAddresses = rule('mesh-address-filter', 'refuse', ({ address, meshAddress, settings }, { mesh }) => {
  const unused = mesh?.clusterTraffic ? address : meshAddress;
  if (unused === undefined) return [];
  return [settings.etcdAdvertised, settings.kubeletSubnets].flatMap((filter) =>
    when(admitted(filter, [unused]).length > 0, {
      what: "admits both of the node's addresses",
      remedy: 'Leave that filter to the mesh',
      field: filter[0]?.field,
    }),
  );
});

const filterLost = rule('mesh-filter-removed', 'confirm', ({ role, settings, declared }, { mesh }) => {
  const lost = (filter: unknown[], field: string): Fault[] =>
    when(mesh && declared && filter.length === 0, {
      what: "has lost the subnet filter that chooses between the node's address and its mesh address",
      remedy: 'Leave that filter to the mesh',
      field,
    });
  return [
    ...lost(settings.kubeletSubnets, 'machine.kubelet.nodeIP.validSubnets'),
    ...(role === 'controlplane' ? lost(settings.etcdAdvertised, 'cluster.etcd.advertisedSubnets') : []),
  ];
});

const kubeSpanOff = rule('mesh-kubespan-off', 'refuse', ({ settings: { kubeSpan } }, { mesh }) =>
  when(mesh?.type === 'kubespan' && kubeSpan[0]?.value !== 'true', {
    what: 'has KubeSpan off, though the mesh is of that type',
    remedy: 'Leave KubeSpan to the mesh',
    field: kubeSpan[0]?.field ?? 'machine.network.kubespan.enabled',
  }),
);

export const MESH_RULES = [rangeOverlap, linkTaken, bothAddresses, filterLost, kubeSpanOff];
