import { execa } from 'execa';
import type { Service } from './service.js';

/** Runs the real Temporal CLI against a service's server. */
export function temporalCli(service: Service, args: string[]) {
  return execa('temporal', [...args, '--address', service.env['TEMPORAL_ADDRESS']!], { reject: false });
}
