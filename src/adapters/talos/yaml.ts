// Configs and resources, of which a plan reads hundreds. js-yaml keeps no syntax tree, and so is several times as fast.
// Its version 5 refuses a closing bracket at the depth of its key, which Talos takes.
import { CORE_SCHEMA, loadAll, Type, YAMLException } from 'js-yaml';
import { type ParsedYaml, withinBounds } from '../yaml.js';

const TAG = 'tag:yaml.org,2002:';

/** Go writes text without quotes where it fits no number type of Go's. */
function isInteger(text: string): boolean {
  return /^0(x[\da-fA-F]+|o[0-7]+)$/.test(text) ? Number(text) <= 2 ** 64 : /^[-+]?\d{1,308}$/.test(text);
}

const schema = CORE_SCHEMA.extend({
  implicit: [
    new Type(`${TAG}int`, { kind: 'scalar', resolve: isInteger, construct: Number }),
    new Type(`${TAG}merge`, { kind: 'scalar', resolve: (text) => text === '<<' }),
  ],
  // Talos passes over a tag that it does not know.
  explicit: (['scalar', 'sequence', 'mapping'] as const).map((kind) => new Type('', { kind, multi: true })),
});

/** The text may hold secrets, so the parser's message is cut off before whatever it quotes. */
export function parseTalosYaml(text: string): ParsedYaml {
  try {
    return withinBounds(loadAll(text, null, { schema }));
  } catch (error) {
    if (!(error instanceof YAMLException)) throw error;
    return { parsed: false, where: `line ${error.mark.line + 1}: ${error.reason.replace(/ ?["!:(].*/s, '')}` };
  }
}

export function documentsIfYaml(text: string): unknown[] | undefined {
  const yaml = parseTalosYaml(text);
  return yaml.parsed ? yaml.documents : undefined;
}

/** None where the text is not YAML. */
export function documentsIn(text = ''): unknown[] {
  return documentsIfYaml(text) ?? [];
}
