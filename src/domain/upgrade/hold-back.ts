import { isNode, parseAllDocuments } from 'yaml';
import { type Component, type Images, SECTIONS } from './components.js';

/**
 * The pinned config, with these components at the images that the node has. Only those values are replaced, since
 * YAML that is written out again may mean something else to Talos. Undefined where one is not written in its own place.
 */
export function holdBack(pinned: string, held: readonly Component[], live: Images): string | undefined {
  if (held.length === 0) return pinned;
  const documents = parseAllDocuments(pinned, { uniqueKeys: false, logLevel: 'silent' });
  const edits = held.flatMap((component) => {
    const [kind, path] = SECTIONS[component];
    const own = documents.find((it) => it.get('kind') === kind)?.get('image', true);
    const main = documents.find((it) => !it.has('kind') && it.has('machine'));
    const value = own ?? main?.getIn([...path.split('.'), 'image'], true);
    return isNode(value) && value.range ? [{ range: value.range, image: live[component] ?? '' }] : [];
  });
  if (edits.length < held.length) return undefined;
  return edits
    .toSorted((a, b) => b.range[0] - a.range[0])
    .reduce((text, { range: [start, end], image }) => {
      // A block scalar ends with its line.
      const lineEnd = text[end - 1] === '\n' ? '\n' : '';
      return text.slice(0, start) + JSON.stringify(image) + lineEnd + text.slice(end);
    }, pinned);
}
