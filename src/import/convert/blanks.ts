// The old tools fill in text and then parse it, where firstboot parses and then fills in. So each variable becomes a
// mark, the text is parsed with marks and with values, and an expression is kept only where both give the same.
import { type Document, isCollection, isMap, isScalar, isSeq, parseAllDocuments, type Scalar, visit } from 'yaml';
import { same } from '../../domain/config/diff.js';
import { isMap as isFields } from '../../domain/config/tree.js';
import { Untranslatable } from './setup.js';
import { braced, type Values } from './values.js';

export type Blank =
  /** `text` is what the old tool writes, and `value` is what the expression gives. */
  | { spelling: string; text: string; value: unknown; expression: () => string }
  /** A variable with no value, which matters only outside a comment. */
  | { spelling: string; failure: Error };

const MARK = /fbblank(\d+)x/g;

export const YAML_STYLE = { lineWidth: 0, compat: 'yaml-1.1', aliasDuplicateObjects: false } as const;

/** Go reads 0644 as octal, and gives a field of text the very digits of 1.30. */
export function readAsGo(document: Document): unknown {
  const copy = document.clone();
  visit(copy, {
    Scalar(_, node) {
      const { value, source = '' } = node;
      if (typeof value !== 'number') return;
      if (/^0[0-7]+$/.test(source)) node.value = Number.parseInt(source, 8);
      else if (!/^0[ox]/.test(source) && String(value) !== source) node.value = source;
    },
  });
  return copy.toJS();
}

export function parseAll(text: string): Document[] | undefined {
  const documents = parseAllDocuments(text, { merge: true, logLevel: 'silent', compat: 'yaml-1.1' });
  if (documents.some(({ errors }) => errors.length > 0)) return undefined;
  // Where the text ends within a block, with no line end, the library adds one and Go does not.
  const last = text.endsWith('\n') ? undefined : documents.at(-1);
  visit(last ?? null, {
    Scalar(_, node) {
      const endsText = node.type?.startsWith('BLOCK') && node.range?.[1] === text.length;
      if (endsText && /\S *$/.test(text.slice(text.lastIndexOf('\n'))))
        node.value = String(node.value).replace(/\n$/, '');
    },
  });
  try {
    return documents.filter((document) => document.toJS() !== null);
  } catch {
    return undefined;
  }
}

export class Blanks {
  readonly #blanks: Blank[] = [];

  constructor(private readonly values: Values) {}

  mark(blank: Blank): string {
    return `fbblank${this.#blanks.push(blank) - 1}x`;
  }

  /** The text as the old tool fills it in. */
  filled(marked: string): string {
    return this.#replace(marked, (blank, mark) => ('text' in blank ? blank.text : mark));
  }

  /** The documents of a text with marks, with expressions in their place. */
  translate(marked: string): Document[] {
    const wanted = parseAll(this.filled(marked));
    if (!wanted) throw new Untranslatable('is not valid YAML once it is filled in');
    const documents = parseAll(marked);
    if (documents?.length !== wanted.length) throw new Untranslatable('has a variable in place of whole lines');
    for (const [index, document] of documents.entries())
      document.contents = this.#resolve(document, document.contents, wanted[index] && readAsGo(wanted[index]), []);
    return documents;
  }

  /** A mark that is left is in a comment. */
  textOf(documents: readonly Document[]): string {
    const text = documents.map((it) => it.toString({ ...YAML_STYLE, directives: false })).join('---\n');
    return this.#replace(text, ({ spelling }) => spelling);
  }

  /** One text with marks, such as a file's content, with expressions in their place. */
  expressed(marked: string): string {
    return this.#replace(marked, (blank) => {
      if ('failure' in blank) throw blank.failure;
      return braced(blank.expression());
    });
  }

  #replace(text: string, by: (blank: Blank, mark: string) => string): string {
    return text.replace(MARK, (mark, index: string) => {
      const blank = this.#blanks[Number(index)];
      return blank ? by(blank, mark) : mark;
    });
  }

  #fits(marked: string, wanted: unknown): boolean {
    const only = this.#blanks[Number(/^fbblank(\d+)x$/.exec(marked)?.[1])];
    // Talos reads a number as text where it needs text, and not the other way round.
    if (only && 'value' in only && same(only.value, wanted)) return true;
    const plain = (blank: Blank): string => {
      if ('failure' in blank) throw blank.failure;
      return typeof blank.value === 'object' ? '\0' : String(blank.value as string);
    };
    return this.#replace(marked, plain) === wanted;
  }

  #resolve<Node>(document: Document, node: Node, wanted: unknown, path: string[]): Node {
    const literal = (): Node => document.createNode(this.values.protect(wanted, path)) as Node;
    if (isScalar(node)) {
      if (typeof node.value !== 'string' || !node.value.match(MARK)) return node;
      if (!this.#fits(node.value, wanted)) return Object.assign(literal() as Scalar, { anchor: node.anchor }) as Node;
      node.value = this.expressed(node.value);
    }
    if (!isCollection(node)) return node;
    if (isSeq(node)) {
      if (!Array.isArray(wanted) || wanted.length !== node.items.length) return literal();
      node.items = node.items.map((item, index) => this.#resolve(document, item, wanted[index], path));
    } else if (isMap(node)) {
      if (!isFields(wanted)) return literal();
      for (const pair of node.items) {
        if (!isScalar(pair.key) || typeof pair.key.value === 'symbol') continue;
        const key = this.filled(String(pair.key.value));
        pair.key = this.#resolve(document, pair.key, key, path);
        pair.value = this.#resolve(document, pair.value, wanted[key], [...path, key]);
      }
    }
    return node;
  }
}
