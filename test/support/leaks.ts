// Marks secrets, gathers all that a worker lets out, and searches the one for the other.
import { randomBytes } from 'node:crypto';
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { join } from 'node:path';
import type { Client, WorkflowHandle } from '@temporalio/client';
import { parseAllDocuments } from 'yaml';
import { childrenOf, procFile } from '../chaos/processes.js';

/** Any piece of a secret of this length counts. */
const PIECE = 12;
const WORDS = new RegExp(`[a-z0-9+/._-]{${PIECE},}`, 'g');
const SECRET_FIELD = /^(key|secret|\w*token|\w+secret|client-key-data|privateKey|presharedKey)$/i;
/** The store gives the worker its tokens, so they are known only by their form. */
const STORE_TOKEN = /\bhv[sb]\.[\w-]{20}/;

/** As it is, in hex, and in base64 from each of the three offsets that it can have in a longer text. */
function encodingsOf(text: string): string[] {
  const bytes = Buffer.from(text);
  return [text, bytes.toString('hex'), ...[0, 1, 2].map((offset) => bytes.subarray(offset).toString('base64'))];
}

function* piecesOf(text: string): Generator<string> {
  for (const [word] of text.toLowerCase().matchAll(WORDS))
    for (let at = 0; at + PIECE <= word.length; at += 1) yield word.slice(at, at + PIECE);
}

export class Secrets {
  readonly #pieces = new Map<string, string>();

  /** Returns the secret. Without one it makes one of letters alone, which is the hardest to tell from prose. */
  mark(
    name: string,
    secret = [...randomBytes(24)].map((byte) => String.fromCodePoint(97 + (byte % 26))).join(''),
  ): string {
    const decoded = Buffer.from(secret, 'base64').toString();
    const body = (decoded.includes('-----BEGIN') ? decoded : secret).replace(/-----[A-Z0-9 ]+-----/g, '');
    for (const form of encodingsOf(body)) for (const piece of piecesOf(form)) this.#pieces.set(piece, name);
    return secret;
  }

  /** Marks every key and token in a machine config, a secrets bundle, a talosconfig or a kubeconfig. */
  markFields(name: string, yaml: string): void {
    const visit = (value: unknown, path: string[]): void => {
      if (typeof value === 'string' && SECRET_FIELD.test(path.at(-1) ?? ''))
        this.mark(`${name} ${path.join('.')}`, value);
      else if (typeof value === 'object')
        for (const [key, inner] of Object.entries(value ?? {})) visit(inner, [...path, key]);
    };
    for (const document of parseAllDocuments(yaml)) visit(document.toJS(), []);
  }

  /** The names of the secrets that show in the text. */
  foundIn(text: string): string[] {
    const found = new Set<string>(STORE_TOKEN.test(text) ? ['a store token'] : []);
    for (const piece of piecesOf(text)) {
      const name = this.#pieces.get(piece);
      if (name) found.add(name);
    }
    return [...found];
  }
}

/** All text in a value, with bytes such as Temporal's payloads decoded. */
export function textOf(value: unknown): string {
  if (ArrayBuffer.isView(value)) return Buffer.from(value.buffer, value.byteOffset, value.byteLength).toString();
  if (typeof value === 'object' && value !== null)
    return Object.entries(value)
      .map(([key, inner]) => `${key}: ${textOf(inner)}`)
      .join('\n');
  return String(value);
}

function unlessGone<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

export type Place =
  'history' | 'heartbeat' | 'status' | 'log' | 'arguments' | 'environment' | 'file' | 'record' | 'alert';

/** What has been seen in each place. */
export class Exposure {
  readonly #seen = new Map<Place, Set<string>>();

  add(place: Place, text: string | undefined): void {
    if (text) this.#seen.set(place, (this.#seen.get(place) ?? new Set<string>()).add(text));
  }

  text(place: Place): string {
    return [...(this.#seen.get(place) ?? [])].join('\n');
  }

  /** Such as "the file content in log". */
  leaks(secrets: Secrets): string[] {
    return [...this.#seen.keys()]
      .flatMap((place) => secrets.foundIn(this.text(place)).map((name) => `${name} in ${place}`))
      .toSorted();
  }

  /** The children of a process as they are now, and each file with a name that one of them was handed. */
  addProcesses(parent: number): void {
    for (const pid of childrenOf(parent)) {
      const [commandLine, environment] = [procFile(pid, 'cmdline'), procFile(pid, 'environ')];
      // Until its exec a child is a copy of its parent.
      if (commandLine === procFile(parent, 'cmdline')) continue;
      this.add('arguments', commandLine);
      this.add('environment', environment);
      for (const [, descriptor] of commandLine.matchAll(/\/dev\/fd\/(\d+)/g)) {
        const path = unlessGone(() => readlinkSync(`/proc/${pid}/fd/${descriptor}`));
        if (path && !path.endsWith('(deleted)'))
          this.add(
            'file',
            unlessGone(() => readFileSync(path, 'latin1')),
          );
      }
    }
  }

  addFiles(folder: string): void {
    for (const name of unlessGone(() => readdirSync(folder, { recursive: true, encoding: 'utf8' })) ?? []) {
      this.add('file', `${name}\n${unlessGone(() => readFileSync(join(folder, name), 'latin1')) ?? ''}`);
    }
  }

  /** The heartbeats and last failures of a run's pending activities and of its children's, and its status. */
  async addPending(client: Client, handle: WorkflowHandle): Promise<void> {
    const { raw } = await handle.describe();
    this.add('heartbeat', textOf(raw.pendingActivities));
    this.add('status', textOf([raw.workflowExecutionInfo?.memo, raw.workflowExecutionInfo?.searchAttributes]));
    for (const query of ['status', '__temporal_workflow_metadata'])
      this.add('status', textOf(await handle.query(query)));
    for (const { workflowId, runId } of raw.pendingChildren ?? [])
      await this.addPending(client, client.workflow.getHandle(workflowId!, runId!));
  }

  /** The history of a run, which holds its result or failure, and those of its children. */
  async addHistory(client: Client, handle: WorkflowHandle): Promise<void> {
    const history = await handle.fetchHistory();
    this.add('history', textOf(history));
    for (const event of history.events ?? []) {
      const child = event.childWorkflowExecutionStartedEventAttributes?.workflowExecution;
      if (child) await this.addHistory(client, client.workflow.getHandle(child.workflowId!, child.runId!));
    }
  }
}
