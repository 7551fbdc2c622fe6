// Whether a first install keeps what the machine's boot image adds to Talos. The installer alone decides that.
import { at, listAt, textAt } from '../config/tree.js';
import { listOf, nodeProblem, type Problem } from '../problems.js';
import type { NodeRef } from '../spec/views.js';
import { parseInstaller, PLAIN_SCHEMATIC } from '../upgrade/installer.js';
import { UPGRADE_RULES } from '../upgrade/talos-guards.js';

export interface BootedImage {
  /** Undefined for the plain one, and for an image that is not from an Image Factory. */
  schematic: string | undefined;
  extensions: string[];
  /** The rest that an installer would carry, each as a phrase. */
  otherAdditions: string[];
}

/** Names of extensions by schematic, for those that the Image Factory has given. */
export type KnownExtensions = ReadonlyMap<string, string[]>;

/** `text` is the schematic's parsed YAML. A kernel argument's value may be a token, so only its name is kept. */
export function otherAdditionsOf(text: unknown): string[] {
  if (at(text, 'customization') === undefined) return ['whatever else its schematic adds'];
  const nameOf = (value: unknown): string => /^[\w.-]{1,60}/.exec(String(value))?.[0] ?? '?';
  const overlay = textAt(text, 'overlay.name');
  return [
    ...(overlay ? [`the overlay ${nameOf(overlay)}`] : []),
    ...new Set(listAt(text, 'customization.extraKernelArgs').map((it) => `the kernel argument ${nameOf(it)}`)),
  ];
}

export function additionsOf({ extensions, otherAdditions }: BootedImage): string[] {
  return [...extensions.map((name) => `the extension ${name}`), ...otherAdditions];
}

/** Talos's default installer is the plain one. Undefined for an image of the user's own making. */
function schematicOfInstaller(installer: string | undefined): string | undefined {
  return installer === undefined ? PLAIN_SCHEMATIC : parseInstaller(installer)?.build?.schematic;
}

/** The schematics whose extensions `imageProblems` would compare. */
export function schematicsToCompare({ schematic: from }: BootedImage, installer: string | undefined): string[] {
  const to = schematicOfInstaller(installer);
  return from && to && to !== from && to !== PLAIN_SCHEMATIC ? [from, to] : [];
}

/** As in an upgrade, an image of the user's own making is taken to have what it needs. */
export function imageProblems(
  node: NodeRef,
  booted: BootedImage,
  installer: string | undefined,
  known: KnownExtensions = new Map(),
): Problem[] {
  const to = schematicOfInstaller(installer);
  if (to === undefined || to === booted.schematic) return [];
  const gets = known.get(to);
  // An extension may report another name than its image has, so two lists of the Image Factory compare best.
  const has = (gets && known.get(booted.schematic ?? '')) ?? booted.extensions;
  const lost = additionsOf({ ...booted, extensions: has.filter((name) => !gets?.includes(name)) });
  if (lost.length === 0) return [];
  const certain = to === PLAIN_SCHEMATIC || (gets && booted.otherAdditions.length === 0);
  const evidence = `has booted an image with what its installer ${certain ? 'lacks' : 'may lack'}: ${listOf(lost)}`;
  const keep = booted.schematic ? `give it schematic: ${booted.schematic}` : 'give it an installImage that has that';
  const next = `To keep that, ${keep}. To install it all the same, boot it from the installer's own schematic, or write "acknowledge: [${UPGRADE_RULES.extensions}]". Then start again.`;
  return [nodeProblem('InvalidConfig', node, evidence, next)];
}
