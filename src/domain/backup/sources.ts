import type { NodeRef } from '../spec/views.js';

/** What a control plane whose etcd runs says of its own copy. */
export interface Source extends NodeRef {
  memberId: string;
  leaderId: string | undefined;
  learner: boolean;
  appliedIndex: number;
  alarms: readonly string[];
}

/** Completes "cp1 ...". Undefined where its snapshot would be current. */
function doubtAbout(source: Source, all: readonly Source[]): string | undefined {
  if (source.leaderId === undefined) return 'has no etcd leader';
  if (source.learner) return 'is an etcd learner';
  if (source.alarms.includes('CORRUPT')) return 'reports that etcd is corrupt';
  const agreed = all.every(({ leaderId }) => leaderId === undefined || leaderId === source.leaderId);
  return agreed ? undefined : 'follows another etcd leader than the others';
}

/** The most current come first, and among equals a follower, which spares the leader the load. */
export function rankSources<S extends Source>(
  sources: readonly S[],
): { current: S[]; doubtful: (S & { doubt: string })[] } {
  const leads = ({ memberId, leaderId }: Source): number => Number(memberId === leaderId);
  const ranked = sources
    .toSorted((a, b) => b.appliedIndex - a.appliedIndex || leads(a) - leads(b))
    .map((source) => ({ source, doubt: doubtAbout(source, sources) }));
  return {
    current: ranked.flatMap(({ source, doubt }) => (doubt ? [] : [source])),
    doubtful: ranked.flatMap(({ source, doubt }) => (doubt ? [{ ...source, doubt }] : [])),
  };
}
