// The link that a rendered config puts its VIP or its DHCP on, where the file gives it no name.

export const UPLINK = 'firstboot-uplink';

/** The selector of its LinkAliasConfig. Talos gives the alias only where exactly one physical link matches. */
export function uplinkSelector(mac: string | undefined): string {
  return mac ? `mac(link.hardware_addr) == "${mac}"` : 'link.link_state';
}
