// What a chart generates, such as a CA or a password. It is whatever differs between two renderings of the same inputs.
import { parseManifest } from '../adapters/kubernetes/manifest.js';

/** In `acknowledge`, it lets a chart replace the keys that the cluster has. */
export const NEW_CNI_KEYS = 'new-cni-keys';

interface Field {
  /** Such as `Secret kube-system/cilium-ca`. */
  object: string;
  place: string;
  text: string;
}

function textsIn(value: unknown, object: string, place: string): Field[] {
  if (typeof value === 'string') return [{ object, place, text: value }];
  if (typeof value !== 'object' || value === null) return [];
  return Object.entries(value).flatMap(([key, inner]) => textsIn(inner, object, `${place} ${key}`));
}

function fieldsOf(manifest: string): Map<string, Field> {
  const objects = parseManifest(manifest);
  const fields = (typeof objects === 'string' ? [] : objects).flatMap(({ kind, namespace = '', name, body }) => {
    const object = `${kind} ${namespace}/${name}`;
    return textsIn(body, object, object);
  });
  return new Map(fields.map((field) => [field.place, field]));
}

export interface Regenerated {
  /** The Secrets of the earlier manifest in which the new one has other keys. */
  secrets: string[];
  /** The new manifest with all the earlier keys. Undefined unless each has one, since a new certificate fits no old CA. */
  withEarlierKeys: string | undefined;
}

/** `manifest` and `twin` are two renderings of the same inputs. */
export function regenerated(manifest: string, twin: string, earlier: string): Regenerated {
  const [twins, before] = [fieldsOf(twin), fieldsOf(earlier)];
  const generated = [...fieldsOf(manifest).values()].filter(({ place, text }) => twins.get(place)?.text !== text);
  const replaced = generated.filter(({ object, place }) => object.startsWith('Secret ') && before.has(place));
  // An edit of the text, since writing YAML again would respell numbers. A short text may also stand elsewhere.
  const edited = generated.reduce(
    (all, { place, text }) => all.replaceAll(text, () => before.get(place)?.text ?? text),
    manifest,
  );
  const after = fieldsOf(edited);
  const isRight = ({ place, text }: Field): boolean =>
    after.get(place)?.text === (twins.get(place)?.text === text ? text : before.get(place)?.text);
  return {
    secrets: [...new Set(replaced.map(({ object }) => object))],
    withEarlierKeys: [...fieldsOf(manifest).values()].every(isRight) ? edited : undefined,
  };
}
