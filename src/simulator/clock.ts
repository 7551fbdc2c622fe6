import type { Config } from './config.js';
import { at, texts } from './data.js';
import type { Machine } from './machine.js';

const DEFAULT_SERVER = 'time.cloudflare.com';

function settingsOf(config: Config | undefined): { servers: string[]; disabled: boolean } {
  const document = config?.documents.find((it) => it['kind'] === 'TimeSyncConfig');
  return {
    servers: [...texts(config?.main, 'machine.time.servers'), ...texts(document, 'ntp.servers')],
    disabled: at(config?.main, 'machine.time.disabled') === true || at(document, 'enabled') === false,
  };
}

/** Where a machine gets its time from, and whether it has. */
export class Clock {
  /** Once a boot has had the time, it stays in sync. */
  private hadTime = false;

  constructor(
    private readonly machine: Machine,
    private readonly leased: string[] | undefined,
  ) {}

  /** A static address ends DHCP, and with it the servers of the lease. */
  get servers(): string[] {
    const { config, cards } = this.machine;
    const sources = [settingsOf(config).servers, cards.some((card) => card.told) ? (this.leased ?? []) : []];
    return sources.find((servers) => servers.length > 0) ?? [DEFAULT_SERVER];
  }

  get synced(): boolean {
    const { leased, machine } = this;
    this.hadTime ||= !leased || settingsOf(machine.config).disabled || this.servers.some((it) => leased.includes(it));
    return this.hadTime && !machine.faults.clockUnsynced;
  }

  /** The boot that ends an install gets the time from its lease, just before its config ends DHCP. */
  start(afterInstall: boolean): void {
    this.hadTime = afterInstall;
  }
}
