// Readers of talosctl's stdout. Each returns undefined for output that is cut short or unexpected.
import { z } from 'zod';
import { addressWithin } from '../../domain/address.js';
import type { EtcdMember } from '../../domain/etcd.js';
import type { EtcdService, EtcdStatus, Resource } from './port.js';

const MEMBER_ID = /^[0-9a-f]{16}$/;
const SERVICE_STATES = 'Initialized Starting Waiting Preparing Running Stopping Finished Failed Skipped'.split(' ');
const printedResource = z.object({ metadata: z.object({ id: z.union([z.string(), z.number()]) }), spec: z.unknown() });

function wholeLines(stdout: string): string[] | undefined {
  return stdout.endsWith('\n') ? stdout.split('\n').slice(0, -1) : undefined;
}

/** `get -o json` prints indented objects back to back, so only a top-level one closes at the start of a line. */
export function readResources(stdout: string): Resource[] | undefined {
  try {
    return stdout
      .split(/(?<=^\})\n/m)
      .filter((text) => text.trim() !== '')
      .map((text) => printedResource.parse(JSON.parse(text)))
      .map(({ metadata, spec }) => ({ id: String(metadata.id), spec }));
  } catch {
    return undefined;
  }
}

/** A listing always starts with the directory itself. A 1.14 client prints bare names, with no header. */
export function readDirectory(stdout: string): 'empty' | 'data' | undefined {
  const lines = wholeLines(stdout);
  if (!lines) return undefined;
  const tabular = /^NODE +NAME$/.test(lines[0] ?? '');
  const names = tabular ? lines.slice(1).map((line) => /^\S+ +(\S.*)$/.exec(line)?.[1]) : lines;
  if (names[0] !== '.' || names.some((name) => !name)) return undefined;
  return names.length === 1 ? 'empty' : 'data';
}

export function readService(stdout: string): EtcdService | undefined {
  const state = SERVICE_STATES.find((known) => new RegExp(`^STATE +${known}\\n`, 'm').test(stdout));
  if (!state || !/^ID +etcd$/m.test(stdout)) return undefined;
  return { state, gaveUpJoining: state === 'Failed' && stdout.includes('failed to build initial etcd cluster') };
}

export function readBootId(stdout: string): string | undefined {
  return /^([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})\n?$/.exec(stdout)?.[1];
}

/** Cells can be blank, so they are cut at the header's positions. */
function readTable(stdout: string): Record<string, string>[] | undefined {
  const [header, ...rows] = wholeLines(stdout) ?? [];
  if (header === undefined || rows.length === 0) return undefined;
  const columns = [...header.matchAll(/\S+(?: \S+)*/g)];
  return rows.map((row) =>
    Object.fromEntries(columns.map((column, i) => [column[0], row.slice(column.index, columns[i + 1]?.index).trim()])),
  );
}

const flag = z.enum(['true', 'false']).transform((text) => text === 'true');
const memberId = z.string().regex(MEMBER_ID);
const memberRows = z.array(
  z.object({ ID: memberId, HOSTNAME: z.string().regex(/^[\w.-]*$/), 'PEER URLS': z.string(), LEARNER: flag }),
);
const statusRows = z.tuple([z.object({ MEMBER: memberId, LEADER: memberId, LEARNER: flag })]);

export function readMembers(stdout: string): EtcdMember[] | undefined {
  return memberRows.safeParse(readTable(stdout)).data?.map((row) => ({
    id: row.ID,
    hostname: row.HOSTNAME,
    peerAddresses: row['PEER URLS'].split(',').flatMap((url) => addressWithin(url) ?? []),
    learner: row.LEARNER,
  }));
}

export function readStatus(stdout: string): EtcdStatus | undefined {
  const [row] = statusRows.safeParse(readTable(stdout)).data ?? [];
  return (
    row && { memberId: row.MEMBER, leaderId: /^0+$/.test(row.LEADER) ? undefined : row.LEADER, learner: row.LEARNER }
  );
}
