import { Environment } from '@marcbachmann/cel-js';
import { UnsignedInt } from '@marcbachmann/cel-js/evaluator';
import { type Disk, globMatches } from '../../domain/preflight/disks.js';

function talosEnvironment(): Environment {
  const environment = new Environment()
    .registerVariable('disk', 'map')
    .registerVariable('system_disk', 'bool')
    .registerFunction('glob(string, string): bool', globMatches);
  for (const [index, prefix] of ['k', 'M', 'G', 'T', 'P', 'E'].entries()) {
    const power = BigInt(index + 1);
    environment.registerConstant(`${prefix}B`, 'uint', new UnsignedInt(1000n ** power));
    environment.registerConstant(`${prefix.toUpperCase()}iB`, 'uint', new UnsignedInt(1024n ** power));
  }
  return environment;
}

const environment = talosEnvironment();

/** Evaluates a CEL disk selector. For the install's, no disk is the system disk yet. */
export function matchDiskExpression(expression: string, disk: Disk, isSystemDisk = false): boolean | undefined {
  try {
    const result: unknown = environment.evaluate(expression, {
      disk: { ...disk, size: new UnsignedInt(BigInt(disk.size)) },
      system_disk: isSystemDisk,
    });
    return typeof result === 'boolean' ? result : undefined;
  } catch {
    return undefined;
  }
}
