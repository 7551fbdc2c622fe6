import type { Difference } from '../config/diff.js';
import { holdsAddress, networkOf } from '../config/links.js';
import { entriesAt } from '../config/setting.js';

type Documents = readonly unknown[];

/** The documents that decide whether a packet reaches the node. Names, resolvers, time servers and probes do not. */
const KINDS = new Set(
  `BGPInstanceConfig BlackholeRouteConfig BondConfig BridgeConfig DHCPv4Config DHCPv6Config DummyLinkConfig
  EthernetConfig HCloudVIPConfig KubeSpanConfig Layer2VIPConfig LinkAliasConfig LinkConfig NetworkDefaultActionConfig
  NetworkRuleConfig RoutingRuleConfig SideroLinkConfig VLANConfig VRFConfig VethConfig WireguardConfig`.split(/\s+/),
);

/** Such as rp_filter, arp_ignore and disable_ipv6. */
function linkSysctlsOf(documents: Documents): string {
  return entriesAt(documents, 'SysctlConfig.params', 'machine.sysctls')
    .filter(({ value }) => /^net[./]ipv[46][./]conf[./]/.test(value))
    .map(({ value, values }) => `${value}=${values.join()}`)
    .toSorted()
    .join();
}

/** Whether the change could keep the node from answering at its address. */
export function mayCutOff(
  address: string,
  differences: readonly Difference[],
  live: Documents,
  pinned: Documents,
): boolean {
  const isInTunnel = networkOf(live).links.some((it) => it.creates === 'wireguard' && holdsAddress(it, address));
  const cuts = ({ kind, keys, path }: Difference): boolean => {
    // Talos adds no route for a peer, so peers and keys touch only what goes through the tunnel.
    if (kind === 'WireguardConfig' && (keys[0] === 'peers' || keys[0] === 'privateKey')) return isInTunnel;
    return KINDS.has(kind) || /^machine\.network\.(interfaces|kubespan)/.test(path);
  };
  return differences.some(cuts) || linkSysctlsOf(live) !== linkSysctlsOf(pinned);
}
