import { execFileSync } from 'node:child_process';

/** The running talosctl processes that name this address, which is a test's own. */
export function talosctlsFor(address: string): { pid: number; command: string }[] {
  return execFileSync('ps', ['-A', '-ww', '-o', 'pid=,args='], { encoding: 'utf8' })
    .split('\n')
    .filter((line) => line.includes('talosctl') && line.split(' ').includes(address))
    .map((line) => ({ pid: Number.parseInt(line), command: line }));
}
