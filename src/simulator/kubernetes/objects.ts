import { randomUUID } from 'node:crypto';
import { canonical, fields, text, type Fields } from '../data.js';

export interface Stored {
  kind: string;
  namespace: string;
  name: string;
  uid: string;
  generation: number;
  body: Fields;
  createdAt: number;
  /** When its spec last changed. */
  changedAt: number;
  isCni?: boolean;
}

/** Every object but Nodes, as it was applied. */
export class Objects {
  private readonly byKind = new Map<string, Map<string, Stored>>();

  writes = 0;

  constructor(private readonly now: () => number) {}

  get(kind: string, namespace: string, name: string): Stored | undefined {
    return this.byKind.get(kind)?.get(`${namespace}/${name}`);
  }

  all(kind: string): Stored[] {
    return [...(this.byKind.get(kind)?.values() ?? [])];
  }

  everything(): Stored[] {
    return [...this.byKind.keys()].flatMap((kind) => this.all(kind));
  }

  replaceAll(objects: Stored[]): void {
    this.byKind.clear();
    for (const stored of objects) Object.assign(this.put(stored.body, stored.namespace), stored);
  }

  put(body: Fields, namespace: string): Stored {
    const [kind, name, now] = [text(body, 'kind'), text(body, 'metadata.name'), this.now()];
    const stored = this.get(kind, namespace, name) ?? {
      kind,
      namespace,
      name,
      uid: randomUUID(),
      generation: 1,
      body,
      createdAt: now,
      changedAt: now,
    };
    if (canonical(fields(stored.body, 'spec')) !== canonical(fields(body, 'spec'))) {
      stored.generation += 1;
      stored.changedAt = now;
    }
    stored.body = body;
    this.writes += 1;
    this.byKind.set(kind, (this.byKind.get(kind) ?? new Map<string, Stored>()).set(`${namespace}/${name}`, stored));
    return stored;
  }

  delete(kind: string, namespace: string, name: string): void {
    if (this.byKind.get(kind)?.delete(`${namespace}/${name}`)) this.writes += 1;
  }
}
