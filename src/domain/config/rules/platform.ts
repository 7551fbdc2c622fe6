// A config against the platform, the firmware and the cards of the machine that is to get it.
import { installerName } from '../../platform.js';
import { listOf } from '../../problems.js';
import { UPLINK, uplinkSelector } from '../../uplink.js';
import { refersTo } from '../links.js';
import { describeLinks, holderOf } from './links.js';
import { rule, type RuleNode, when } from './rule.js';

/** Undefined for an image of the user's own making, which may be anything. */
export function installerOf({ settings }: RuleNode): string | undefined {
  const image = settings.installImage[0]?.value ?? '';
  if (/^ghcr\.io\/siderolabs\/installer[:@]/.test(image)) return 'metal-installer';
  const name = /\/(([a-z-]{1,20}-)?installer(-secureboot)?)\/[0-9a-f]{64}[:@]/.exec(image)?.[1];
  return name?.replace(/^installer/, 'metal-installer');
}

const unsignedInstaller = rule('installer-not-secureboot', 'confirm', (node) =>
  when(node.machine?.secureBoot && installerOf(node)?.endsWith('-installer'), {
    what: 'names an installer without SecureBoot, and the machine boots with it, so it would not boot what that installs',
    remedy: 'Set secureBoot: true, or name the installer whose name ends in -secureboot',
    ...node.settings.installImage[0],
    unsure: !node.machine?.installs,
  }),
);

const otherInstaller = rule('installer-of-other-platform', 'confirm', (node) => {
  const { machine, platform = 'container' } = node;
  const installer = installerOf(node)?.replace(/-secureboot$/, '');
  return when(
    machine?.installs && platform !== 'container' && installer && installer !== installerName(platform, false),
    {
      what: `names the ${installer} on the platform ${platform}. Once that is installed, the machine gets no addresses or metadata from ${platform}`,
      remedy: `Set platform: ${platform}, or name the ${installerName(platform, false)}`,
      ...node.settings.installImage[0],
    },
  );
});

const uplinkUnclear = rule('link-unclear', 'confirm', (node) => {
  const { uplink } = node.settings.network;
  const links = node.machine?.links.filter(({ physical }) => physical) ?? [];
  if (uplink === undefined || links.length === 0) return [];
  const matches = links.filter(({ mac, carrier }) =>
    uplink === uplinkSelector(undefined) ? carrier : uplink === uplinkSelector(mac),
  );
  const holder = holderOf(node);
  const [only] = matches;
  const isRight = matches.length === 1 && (holder?.physical ? only === holder : only?.carrier);
  const found = matches.length > 1 ? `any of ${listOf(matches.map(({ name }) => name))}` : (only?.name ?? 'no link');
  return when(!isRight, {
    what: `puts its VIP or its DHCP on ${found}, where it needs the one link that has its address. The links are ${describeLinks(links)}`,
    remedy: `Set the node's interface${holder ? ` to ${holder.name}` : ''}, or that link's identity.mac`,
  });
});

const needlessDhcp = rule('dhcp-on-static-link', 'warn', (node) => {
  const holder = holderOf(node);
  const link = node.settings.network.links.find(
    (it) => it.dhcp4 && holder && (it.name === UPLINK || refersTo(it, holder)),
  );
  return when(holder?.staticByPlatform && link, {
    what: `runs DHCP on ${holder?.name}, whose address is from the platform or the kernel arguments, so the node may get a second address and route`,
    remedy: 'Set dhcp: false for the node, or take the DHCP out of its patches',
  });
});

export const PLATFORM_RULES = [unsignedInstaller, otherInstaller, uplinkUnclear, needlessDhcp];
