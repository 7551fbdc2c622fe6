// Readers of talosctl's stdout. Each returns undefined for output that is cut short or unexpected.
import { z } from 'zod';
import type { EtcdMember } from '../../src/domain/etcd.js';
import type { EtcdService, EtcdStatus, Resource } from '../../src/adapters/talos/port.js';
import { directoryOf, hostname, memberOf, serviceOf, statusOf } from '../../src/adapters/talos/values.js';

const MEMBER_ID = /^[0-9a-f]{16}$/;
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

/** A 1.14 client prints bare names, with no header. */
export function readDirectory(stdout: string): 'empty' | 'data' | undefined {
  const lines = wholeLines(stdout);
  if (!lines) return undefined;
  const tabular = /^NODE +NAME$/.test(lines[0] ?? '');
  return directoryOf(tabular ? lines.slice(1).map((line) => /^\S+ +(\S.*)$/.exec(line)?.[1]) : lines);
}

export function readService(stdout: string): EtcdService | undefined {
  const state = /^STATE +(\w+)\n/m.exec(stdout)?.[1];
  return state && /^ID +etcd$/m.test(stdout) ? serviceOf(state, [stdout]) : undefined;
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
const memberRows = z.array(z.object({ ID: memberId, HOSTNAME: hostname, 'PEER URLS': z.string(), LEARNER: flag }));
const statusRows = z.tuple([z.object({ MEMBER: memberId, LEADER: memberId, LEARNER: flag })]);

export function readMembers(stdout: string): EtcdMember[] | undefined {
  return memberRows
    .safeParse(readTable(stdout))
    .data?.map((row) =>
      memberOf({ id: row.ID, hostname: row.HOSTNAME, urls: row['PEER URLS'].split(','), learner: row.LEARNER }),
    );
}

export function readStatus(stdout: string): EtcdStatus | undefined {
  const [row] = statusRows.safeParse(readTable(stdout)).data ?? [];
  return row && statusOf({ id: row.MEMBER, leader: row.LEADER, learner: row.LEARNER });
}
