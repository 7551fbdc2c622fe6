import { z } from 'zod';

/** What tells one machine from another in any boot. Each value is in its canonical spelling. */
export interface Hardware {
  uuid?: string | undefined;
  serial?: string | undefined;
  macs: string[];
}

/** What a machine in maintenance mode says about itself. */
export interface MachineIdentity extends Hardware {
  /** Of the maintenance certificate, whose key is new at every boot, at each new name or address, and on a timer. */
  certFingerprint: string;
  /** Of the authority behind that certificate, which is new only at a boot. Anybody can copy it: it proves no identity. */
  certIssuer?: string | undefined;
}

export type Boot = Pick<MachineIdentity, 'certFingerprint' | 'certIssuer'>;

/** Whether a machine in maintenance mode has rebooted between two observations. */
export function isOtherBoot(a: Partial<Boot>, b: Boot): boolean {
  return a.certIssuer && b.certIssuer ? a.certIssuer !== b.certIssuer : a.certFingerprint !== b.certFingerprint;
}

const BASE64 = 'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/';

function hexToBase64(hex: string): string {
  const bits = hex.replace(/./g, (digit) => Number.parseInt(digit, 16).toString(2).padStart(4, '0'));
  return `${bits.replace(/.{1,6}/g, (six) => BASE64.charAt(Number.parseInt(six.padEnd(6, '0'), 2)))}=`;
}

export function canonicalUuid(text: string): string | undefined {
  const hex = text
    .trim()
    .toLowerCase()
    .replace(/^urn:uuid:|[{}\s-]/g, '');
  return /^[0-9a-f]{32}$/.test(hex) ? hex.replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-') : undefined;
}

export function canonicalMac(text: string): string | undefined {
  const parts = text
    .trim()
    .toLowerCase()
    .split(/[:.\s-]/);
  const hex = parts.map((part) => (parts.length === 6 ? part.padStart(2, '0') : part)).join('');
  return /^[0-9a-f]{12}$/.test(hex) ? hex.replace(/(..)(?!$)/g, '$1:') : undefined;
}

/** Base64, as the machine's console and talosctl spell it. Hex is taken too. */
export function canonicalFingerprint(text: string): string | undefined {
  const bare = text.trim().replace(/^sha-?256(:|\/\/|=)\s*/i, '');
  const hex = bare.replace(/[:\s]/g, '');
  if (/^[0-9a-f]{64}$/i.test(hex)) return hexToBase64(hex);
  const base64 = bare.replaceAll('-', '+').replaceAll('_', '/').replace(/=$/, '');
  return /^[A-Za-z0-9+/]{43}$/.test(base64) ? `${base64}=` : undefined;
}

function spelled(canonical: (text: string) => string | undefined, example: string) {
  return z
    .string()
    .transform((text, context) => {
      if (text.trim() === '') return undefined;
      const value = canonical(text);
      if (value === undefined) context.addIssue({ code: 'custom', message: `must be ${example}` });
      return value;
    })
    .optional();
}

export const identitySchema = z.strictObject({
  uuid: spelled(canonicalUuid, 'a UUID of 32 hex digits'),
  mac: spelled(canonicalMac, 'a MAC address, such as 52:54:00:12:34:56'),
  serial: spelled((text) => text.trim(), 'text'),
  certFingerprint: spelled(canonicalFingerprint, "the SHA-256 fingerprint on the machine's console, in base64 or hex"),
});

export type DeclaredIdentity = z.output<typeof identitySchema>;

/** One sentence for each declared value that the machine does not have. */
export function identityMismatches(declared: DeclaredIdentity | undefined, actual: MachineIdentity): string[] {
  const { uuid, mac, serial, certFingerprint } = declared ?? {};
  const checks: [string, string | undefined, boolean, string | undefined][] = [
    ['UUID', uuid, uuid === actual.uuid, actual.uuid],
    ['MAC', mac, actual.macs.includes(mac ?? ''), actual.macs.join(', ')],
    ['serial', serial, serial?.toLowerCase() === actual.serial?.toLowerCase(), actual.serial],
    ['certificate fingerprint', certFingerprint, certFingerprint === actual.certFingerprint, actual.certFingerprint],
  ];
  return checks
    .filter(([, expected, matches]) => expected !== undefined && !matches)
    .map(([what, expected, , found]) => `expected ${what} ${expected}, found ${found || 'none'}`);
}

/** Whether two observations show the same hardware, whichever boot each was of. */
export function sameHardware(a: Hardware, b: Hardware): boolean {
  const sameLinks = a.macs.length + b.macs.length === 0 || a.macs.some((mac) => b.macs.includes(mac));
  return a.uuid === b.uuid && a.serial === b.serial && sameLinks;
}

/** Whether something is declared, and the machine has all of it. */
export function isIdentified(declared: DeclaredIdentity | undefined, actual: MachineIdentity): boolean {
  return Object.values(declared ?? {}).some(Boolean) && identityMismatches(declared, actual).length === 0;
}

/** A container has nothing to be told by. */
export function isDistinctive({ uuid, serial, macs }: Hardware): boolean {
  return Boolean(uuid ?? serial ?? macs[0]);
}

export function describeHardware({ uuid, serial, macs }: Hardware): string {
  return [uuid && `UUID ${uuid}`, serial && `serial ${serial}`, macs[0] && `MAC ${macs[0]}`].filter(Boolean).join(', ');
}
