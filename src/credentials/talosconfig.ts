import { join } from 'node:path';
import { readText, TALOSCONFIG_FIELDS, talosconfigProblem } from '../activities/secrets.js';
import { caFingerprint, certificatesIn, toBase64 } from '../adapters/credentials/certificates.js';
import { parseTalosconfig, type Talosconfig } from '../adapters/credentials/talosconfig.js';
import { type Environment, userHome } from '../adapters/home.js';
import type { SecretStore } from '../adapters/store/secret-store.js';
import { parseSecretYaml } from '../adapters/yaml.js';
import { at, isMap, listAt, textAt } from '../domain/config/tree.js';
import { ProblemError } from '../domain/problems.js';
import type { ClusterAccess } from '../domain/spec/views.js';
import {
  type Edit,
  edited,
  firstUsable,
  leftAlone,
  type OwnFile,
  readOwnFile,
  type Saved,
  unreadable,
  whileLocked,
  writeOwnFile,
} from './own-file.js';

export interface UsableTalosconfig {
  text: string;
  talosconfig: Talosconfig;
  /** Its current context, as it stands in the text. */
  entry: Record<string, unknown>;
}

function contextsOf(content: unknown): Map<string, unknown> {
  const contexts = at(content, 'contexts');
  return new Map(isMap(contexts) ? Object.entries(contexts) : []);
}

/** talosctl cannot use a context without endpoints, which is how `gen config` writes it. */
export function withEndpoints(
  text: string,
  access: ClusterAccess,
  controlPlanes: readonly string[],
): UsableTalosconfig {
  const talosconfig = parseTalosconfig(text);
  if (typeof talosconfig === 'string') throw new ProblemError(talosconfigProblem(access, talosconfig));
  const yaml = parseSecretYaml(text);
  const [content] = yaml.parsed ? yaml.documents.filter(isMap) : [];
  const found = contextsOf(content).get(talosconfig.context);
  const entry = isMap(found) ? found : {};
  if (listAt(entry, 'endpoints').length > 0) return { text, talosconfig, entry };
  const file = { path: 'The stored talosconfig', exists: true, text, content: content ?? {} };
  return {
    text: edited(file, [[['contexts', talosconfig.context, 'endpoints'], controlPlanes]]),
    talosconfig,
    entry: { ...entry, endpoints: controlPlanes },
  };
}

export async function storedTalosconfig(
  store: SecretStore,
  access: ClusterAccess,
  controlPlanes: readonly string[],
): Promise<UsableTalosconfig> {
  const { text } = await readText({ store }, access, access.talosconfigKey, TALOSCONFIG_FIELDS);
  return withEndpoints(text, access, controlPlanes);
}

/** The file that talosctl reads. */
export function talosconfigPath(env: Environment): string {
  const path = env['TALOSCONFIG']?.trim() || join(env['TALOS_HOME']?.trim() || '~/.talos', 'config');
  return path.replace(/^~(?=\/)/, () => userHome(env));
}

async function readTalosFile(path: string): Promise<OwnFile> {
  const file = await readOwnFile(path);
  const { contexts } = file.content;
  const known =
    contexts === undefined ? Object.keys(file.content).every((key) => key === 'context') : isMap(contexts ?? {});
  if (!known) throw unreadable(path, 'is not a talosconfig');
  return file;
}

/** The roles are in the subject, so a reader's certificate never takes the place of an admin's. */
function isOurs(entry: unknown, { credentials, client }: Talosconfig): boolean {
  const [certificate] = certificatesIn(textAt(entry, 'crt'));
  return (
    caFingerprint(textAt(entry, 'ca')) === caFingerprint(credentials.ca) && certificate?.subject === client.subject
  );
}

/** Replaces only an earlier talosconfig of the same cluster and roles. */
export function writeTalosconfig({ text, talosconfig }: UsableTalosconfig, path: string): Promise<Saved> {
  return whileLocked(path, async () => {
    const file = await readTalosFile(path);
    if (file.text !== text && ![...contextsOf(file.content).values()].every((entry) => isOurs(entry, talosconfig))) {
      throw leftAlone(
        path,
        'holds the keys of another cluster or role',
        'Add --merge to keep both, or remove it first.',
      );
    }
    return { path, context: talosconfig.context, changed: await writeOwnFile(file, text), current: true, notes: [] };
  });
}

/** A context that is there gets the new certificate, and keeps the endpoints and nodes that its owner gave it. */
export function mergeTalosconfig({ talosconfig, entry }: UsableTalosconfig, path: string): Promise<Saved> {
  return whileLocked(path, async () => {
    const file = await readTalosFile(path);
    const contexts = contextsOf(file.content);
    const wanted = talosconfig.context;
    const context = firstUsable(wanted, (name) => !contexts.has(name) || isOurs(contexts.get(name), talosconfig));
    const old = contexts.get(context);
    const current = textAt(file.content, 'context');
    const edits: Edit[] = current === undefined ? [[['context'], context]] : [];
    if (old === undefined) edits.push([['contexts', context], entry]);
    else {
      for (const field of ['ca', 'crt', 'key'] as const) {
        const value = toBase64(talosconfig.credentials[field]);
        if (textAt(old, field) !== value) edits.push([['contexts', context, field], value]);
      }
      if (listAt(old, 'endpoints').length === 0) edits.push([['contexts', context, 'endpoints'], entry['endpoints']]);
    }
    const changed = await writeOwnFile(file, edited(file, edits));
    const notes =
      context === wanted ? [] : [`Another context has the name "${wanted}" and was kept. This one is "${context}".`];
    return { path, context, changed, current: (current ?? context) === context, notes };
  });
}
