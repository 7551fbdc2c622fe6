import type { BackupEntry, BackupList, BackupSummary } from '../../domain/backup/manifest.js';
import { formatDuration } from '../../domain/duration.js';
import { describeSize } from '../../domain/preflight/disk-contents.js';
import { type Line, paint, type Span, table } from './text.js';

const KINDS: Record<BackupSummary['kind'], Span> = {
  good: paint('green', 'good'),
  'last-resort': paint('yellow', 'last resort'),
  'before-restore': paint('yellow', 'replaced'),
};

export function ageOf({ takenAt }: { takenAt: string }): string {
  return formatDuration(Math.max(0, Date.now() - Date.parse(takenAt)));
}

export function describeBackup({ bytes, node, versions }: BackupSummary): string {
  // Talos tells the format of etcd's data, such as 3.6.0, and not its release.
  const format = versions.etcd?.replace(/\.0$/, '');
  const named = Object.entries({ Talos: versions.talos, Kubernetes: versions.kubernetes, 'etcd data format': format });
  return [`${describeSize(bytes)} from ${node}`, ...named.flatMap(([name, it]) => (it ? [`${name} ${it}`] : []))].join(
    ', ',
  );
}

/** The start of the kube-system UID tells the other lives from each other. */
function lifeCell(entry: BackupEntry): Span {
  if (entry.state === 'foreign' || entry.state === 'unreadable') return '';
  const uid = entry.state === 'whole' && entry.kubeSystemUid ? ` (${entry.kubeSystemUid.slice(0, 8)})` : '';
  return entry.otherLife ? paint('yellow', `other${uid}`) : 'this';
}

function rowOf(entry: BackupEntry): Span[] {
  const start = [entry.id, entry.future ? paint('red', 'future') : ageOf(entry), lifeCell(entry)];
  if (entry.state !== 'whole') return [...start, paint('red', entry.state), '', '', '', '', `It ${entry.reason}`];
  const { kind, bytes, node, versions, note } = entry;
  return [
    ...start,
    KINDS[kind],
    describeSize(bytes),
    node,
    versions.talos ?? '',
    versions.kubernetes ?? '',
    note ?? '',
  ];
}

export function backupListLines({ location, backups, more, checked }: BackupList): Line[] {
  if (backups.length === 0) return [`${location} holds no backup. Take one with: firstboot backup`];
  return [
    ...table(['ID', 'AGE', 'LIFE', 'STATE', 'SIZE', 'FROM', 'TALOS', 'KUBERNETES', 'NOTE'], backups.map(rowOf)),
    `In ${location}${more > 0 ? `, with ${more} older ones` : ''}.`,
    ...(backups.some(({ otherLife }) => otherLife)
      ? [
          'The cluster has been built more than once. A backup of another life has other data, and is used only by its id.',
        ]
      : []),
    ...(checked ? [`${checked.id} decrypts with the stored key, and its hash is right.`] : []),
  ];
}
