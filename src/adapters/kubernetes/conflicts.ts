// The fields of an apply that another manager owns. The server names them as `.spec.containers[name="a"].image`.
import { at, isMap, listAt, textAt } from '../../domain/config/tree.js';

export interface Conflict {
  path: string;
  manager: string;
}

const SELECTOR = /^\[((?:"(?:[^"\\]|\\.)*"|[^\]"])*)\]/;
const SELECTOR_KEY = /(\w+)=("(?:[^"\\]|\\.)*"|[^,]*)/g;

export function conflictsIn(status: unknown): Conflict[] {
  return listAt(status, 'details.causes')
    .filter((cause) => at(cause, 'reason') === 'FieldManagerConflict')
    .map((cause) => ({
      path: textAt(cause, 'field') ?? '',
      manager: /"([\w .:/-]{1,128})"/.exec(textAt(cause, 'message') ?? '')?.[1] ?? 'another manager',
    }));
}

/** The server fills in a key that an item leaves out, such as a port's protocol. */
function isSelected(item: unknown, selector: string): boolean {
  const keys = [...selector.matchAll(SELECTOR_KEY)];
  return keys.every(([, key = '', value]) => at(item, key) === undefined || JSON.stringify(at(item, key)) === value);
}

/** A copy without the field at `path`. Undefined where there is none. A key may itself hold dots, as a label's does. */
export function without(value: unknown, path: string): unknown {
  if (Array.isArray(value)) {
    const [written = '', selector = ''] = SELECTOR.exec(path) ?? [];
    const index = selector.includes('=') ? value.findIndex((item) => isSelected(item, selector)) : -1;
    if (index < 0) return undefined;
    if (written === path) return value.toSpliced(index, 1);
    const item = without(value[index], path.slice(written.length));
    return item === undefined ? undefined : value.with(index, item);
  }
  if (!isMap(value)) return undefined;
  for (const key of Object.keys(value).filter((it) => path.startsWith(`.${it}`))) {
    const { [key]: inner, ...others } = value;
    const rest = path.slice(key.length + 1);
    if (rest === '') return others;
    const changed = without(inner, rest);
    if (changed !== undefined) return { ...value, [key]: changed };
  }
  return undefined;
}

/** An item's keys are values of the manifest, so they are not shown. */
export function describeConflict({ path, manager }: Conflict): string {
  return `${path.replace(/\[(?:"(?:[^"\\]|\\.)*"|[^\]"])*\]/g, '[]').slice(1, 200)} (${manager})`;
}
