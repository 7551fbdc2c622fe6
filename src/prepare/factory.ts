// The Image Factory builds only the schematics that it has been told of, and finds a wrong name only when it builds.
import { type Answer, ImageFactory } from '../adapters/image-factory.js';
import type { ClusterFile } from '../cluster-file/read.js';
import { nearest } from '../cluster-file/spelling.js';
import { factsOf } from '../domain/config/facts.js';
import { type Problem, ProblemError, throwIfAny } from '../domain/problems.js';
import { type Installer, parseInstaller } from '../domain/upgrade/installer.js';
import type { Context } from './context.js';
import { configPinnedBy, type Past, specsOf } from './past.js';
import type { NodeConfig } from './render.js';

/** The earlier names that a factory still takes and does not list. */
const RENAMED: Record<string, string> = {
  'amdgpu-firmware': 'amdgpu',
  gasket: 'gasket-driver',
  'i915-ucode': 'i915',
  'nonfree-kmod-nvidia': 'nonfree-kmod-nvidia-lts',
  'nvidia-container-toolkit': 'nvidia-container-toolkit-lts',
  'nvidia-fabricmanager': 'nvidia-fabric-manager-lts',
  'nvidia-open-gpu-kernel-modules': 'nvidia-open-gpu-kernel-modules-lts',
  'talos-vmtoolsd': 'vmtoolsd-guest-agent',
  'usb-modem': 'usb-modem-drivers',
  'v4l-uvc': 'v4l-uvc-drivers',
  'xe-guest-utilities': 'xen-guest-agent',
};

const shortName = (name: string): string => name.replace(/^siderolabs\//, '');

type Telling = Pick<Context, 'file' | 'signal' | 'warnings'>;

/** Those of the images whose schematic the file defines, each once. */
function definedIn(file: ClusterFile, images: readonly (string | undefined)[]): Installer[] {
  const installers = [...new Set(images)].flatMap((image) => parseInstaller(image) ?? []);
  return installers.filter(({ build }) => build && file.schematics.has(build.schematic));
}

/** Throws a ProblemError unless the factory can build each of these installers. */
export async function tellFactory({ file, signal, warnings }: Telling, images: readonly string[]): Promise<void> {
  const installers = definedIn(file, images);
  const factory = ImageFactory.of(process.env, file.content.imageFactory);
  if (installers.length > 0 && !factory)
    warnings.add(
      'FIRSTBOOT_IMAGE_FACTORY is none, so no factory was told of the schematics, and their extensions were not checked. To do both, run without it: firstboot image',
    );
  if (!factory) return;
  const valueOf = <Value>(answer: Answer<Value>, asked: string): Value => {
    if (answer.ok) return answer.value;
    const refused = answer.status === 400 || answer.status === 404;
    throw new ProblemError({
      type: refused ? 'InvalidConfig' : 'ToolMissing',
      message: `The Image Factory ${factory.host} ${answer.why}, when asked for ${asked}. Nothing was changed.`,
      next: refused
        ? 'Check talosVersion and the schematic. A factory has a new version of Talos some time after its release.'
        : 'Check the way to it, and start again. If it knows the schematic already, set FIRSTBOOT_IMAGE_FACTORY=none.',
    });
  };
  const lists = new Map<string, string[]>();
  const problems: Problem[] = [];
  for (const { build, version } of installers) {
    const schematic = file.schematics.get(build?.schematic ?? '');
    if (!schematic) continue;
    const { definition, id, path, text, places } = schematic;
    const wanted = {
      extensions: definition.customization?.systemExtensions?.officialExtensions ?? [],
      overlays: definition.overlay ? [definition.overlay.name] : [],
    };
    for (const kind of ['extensions', 'overlays'] as const) {
      if (wanted[kind].length === 0) continue;
      const asked = `the ${kind} of Talos ${version}`;
      const known = lists.get(asked) ?? valueOf(await factory.official(kind, version, signal), asked);
      lists.set(asked, known);
      for (const name of wanted[kind].filter(
        (it) => ![it, `siderolabs/${RENAMED[shortName(it)]}`].some((one) => known.includes(one)),
      )) {
        const meant = nearest(shortName(name), known.map(shortName));
        const advice = meant ? `. Did you mean "${known.find((it) => shortName(it) === meant)}"?` : '';
        const message = `names ${name}, which ${factory.host} does not have for Talos ${version}${advice}`;
        problems.push(file.problemAt({ path: places.get(name) ?? path, message }, 'InvalidConfig'));
      }
    }
    if (problems.length > 0) continue;
    const given = valueOf(await factory.tell(text, signal), 'the id of a schematic');
    const message = `comes to the schematic ${id}, but ${factory.host} calls it ${given}, as a factory with logins does. Give its owner in the schematic, or write "schematic: ${given}" in its place`;
    if (given !== id) problems.push(file.problemAt({ path, message }, 'InvalidConfig'));
  }
  throwIfAny([...new Map(problems.map((it) => [it.message, it])).values()]);
}

/** A factory keeps what it was told, so a file whose installers are pinned already needs no way to it. */
export async function tellOfNewImages(context: Context, configs: readonly NodeConfig[], past: Past): Promise<void> {
  if (context.file.schematics.size === 0) return;
  const users = new Map(
    configs.toReversed().map(({ inputs, documents }) => [factsOf(documents).installer, inputs.node.name]),
  );
  const fresh: string[] = [];
  for (const { image } of definedIn(context.file, [...users.keys()])) {
    const pins = specsOf(past).flatMap(({ nodes }) => nodes.filter(({ name }) => name === users.get(image)));
    const texts = await Promise.all(pins.map((pin) => configPinnedBy(context, pin)));
    if (!texts.some((text) => text?.includes(`${image}\n`))) fresh.push(image);
  }
  await tellFactory(context, fresh);
}
