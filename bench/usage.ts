// What a process has used, from Linux's /proc.
import { readFileSync } from 'node:fs';

const TICKS_PER_SECOND = 100;

export interface Usage {
  cpuSeconds: number;
  /** Of the children that it has waited for. */
  childCpuSeconds: number;
  peakMb: number;
}

export function usageOf(pid: number, since?: Usage): Usage {
  const stat = readFileSync(`/proc/${pid}/stat`, 'utf8');
  const [user = 0, system = 0, childUser = 0, childSystem = 0] = stat
    .slice(stat.lastIndexOf(')') + 2)
    .split(' ')
    .slice(11, 15)
    .map(Number);
  return {
    cpuSeconds: (user + system) / TICKS_PER_SECOND - (since?.cpuSeconds ?? 0),
    childCpuSeconds: (childUser + childSystem) / TICKS_PER_SECOND - (since?.childCpuSeconds ?? 0),
    peakMb: Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1]) / 1024,
  };
}

export function residentMb(pid: number): number {
  return Number(/VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1]) / 1024;
}
