import { compareVersions, parseVersion } from '../../domain/config/versions.js';
import { run } from '../process/run.js';
import { pinnedProgram } from '../programs/catalog.js';

/** The server inside the pinned CLI. Some builds of the CLI give 0.0.0-DEV as their own version, but all give this. */
export const TESTED_SERVER = '1.31.0';

/** Undefined for a program that does not answer as the Temporal CLI does. */
export async function serverVersionOf(path: string): Promise<string | undefined> {
  const result = await run(path, ['--version'], { timeoutMs: 60_000 });
  return result.ended === 'exit' ? /\bserver (\d+\.\d+\.\d+)/i.exec(result.stdout)?.[1] : undefined;
}

/** A database's schema changes only with the minor version. */
export function isOlderServer(version: string, than: string): boolean {
  const [own, other] = [version, than].map((text) => parseVersion(text.split('.', 2).join('.')));
  return own !== undefined && other !== undefined && compareVersions(own, other) < 0;
}

export function howToGetTemporal(): string {
  const { version } = pinnedProgram('temporal');
  return `Upgrade it to the Temporal CLI ${version} or newer, or take it off PATH, so that firstboot installs its own.`;
}

/** Why this program may not do as the embedded server. An older one is still tried, since it may. */
export function versionFault(path: string, version: string | undefined): string | undefined {
  if (version === undefined) return `${path} does not give a version as the Temporal CLI does.`;
  return isOlderServer(version, TESTED_SERVER)
    ? `${path} holds Temporal Server ${version}, and firstboot is tested with ${TESTED_SERVER}.`
    : undefined;
}
