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

/** Evaluates the CEL disk selector of Talos 1.14 for a machine that has no system disk yet. */
export function matchDiskExpression(expression: string, disk: Disk): boolean | undefined {
  try {
    const result: unknown = environment.evaluate(expression, {
      disk: { ...disk, size: new UnsignedInt(BigInt(disk.size)) },
      system_disk: false,
    });
    return typeof result === 'boolean' ? result : undefined;
  } catch {
    return undefined;
  }
}
