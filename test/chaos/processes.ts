import { readdirSync, readFileSync } from 'node:fs';

/** A file of /proc, or nothing if its process has ended. */
export function procFile(pid: number, name: string): string {
  try {
    return readFileSync(`/proc/${pid}/${name}`, 'latin1');
  } catch {
    return '';
  }
}

/** Linux only. */
export function childrenOf(pid: number): number[] {
  const tasks = isRunning(pid) ? readdirSync(`/proc/${pid}/task`) : [];
  const lists = tasks.map((task) => procFile(pid, `task/${task}/children`));
  return lists.join(' ').split(' ').filter(Boolean).map(Number);
}

/** A zombie has no command line. */
export function isRunning(pid: number): boolean {
  return procFile(pid, 'cmdline') !== '';
}
