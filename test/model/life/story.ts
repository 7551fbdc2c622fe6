// What happens to a cluster, and the operator who afterwards does only what each failure says.
import fc from 'fast-check';
import type { Problem } from '../../../src/domain/problems.js';
import { type File, type FileNode, specOf, VIP } from './file.js';
import { type Command, type Mutant, Run } from './run.js';
import { isControlPlane, World } from './world.js';
import { heldNodes } from '../../../src/domain/hold.js';

const EDITS = [
  'add a worker',
  'add a control plane',
  'drop',
  'live change',
  'reboot change',
  'next minor',
  'skip a minor',
  'rename',
  'move',
  'toggle backup',
  'older checkout',
  'copy of the file',
] as const;
const MISHAPS = ['dies', 'is wiped', 'stranger', 'stranger with data'] as const;
const COMMANDS = ['up', 'up', 'up', 'up', 'remove', 'replace', 'destroy', 'hold', 'release', 'shutdown'] as const;

const event = fc.record({
  kind: fc.constantFrom(...EDITS, ...MISHAPS, ...COMMANDS),
  /** Which node, or which earlier file. */
  pick: fc.nat(11),
  /** The activities after which a command is terminated. */
  lasts: fc.oneof(fc.constant(Infinity), fc.integer({ min: 2, max: 24 })),
});

export const stories = fc.noBias(
  fc.record({
    controlPlanes: fc.constantFrom(1, 3, 3),
    endpointIsANode: fc.boolean(),
    events: fc.array(event, { minLength: 1, maxLength: 8 }),
  }),
);
export type Story = typeof stories extends fc.Arbitrary<infer Value> ? Value : never;

interface Job {
  command: Command;
  node?: string | undefined;
  gone?: string[];
  replaceRunning?: boolean;
}

const MOST_RUNS = 40;
/** A second site, for a copy of the file, has the addresses from 192.0.2.100 on. */
const addressOf = (index: number): string => `192.0.2.${20 + index}`;

const distinctMembers = (all: FileNode[]): FileNode[] =>
  all.filter((node, index) => all.findIndex((it) => it.name === node.name || it.address === node.address) === index);

export class Play {
  readonly world = new World();
  readonly trace: string[] = [];
  /** The kinds of failure whose advice was followed. */
  readonly followed = new Set<string>();
  file: File;
  readonly #files: File[] = [];
  #made = 0;

  constructor(
    readonly story: Story,
    readonly mutant?: Mutant,
  ) {
    const nodes = [
      ...Array.from({ length: story.controlPlanes }, () => this.#newNode('controlplane')),
      this.#newNode('worker'),
    ];
    this.file = {
      nodes,
      endpoint: story.endpointIsANode ? nodes[0]!.address : VIP,
      minor: 32,
      live: 0,
      reboot: 0,
      backup: true,
      allowDowntime: false,
    };
  }

  async play(): Promise<this> {
    await this.#run({ command: 'up' });
    for (const box of this.world.boxes) box.rebuilds = 0;
    for (const it of this.story.events) await this.#happen(it);
    this.trace.push('The operator takes over.');
    await this.#mend();
    return this;
  }

  #newNode(role: FileNode['role']): FileNode {
    const address = addressOf(++this.#made);
    this.world.boot(address);
    return { name: `${role === 'worker' ? 'w' : 'cp'}${this.#made}`, role, address };
  }

  #edit(changes: Partial<File>): undefined {
    this.#files.push(this.file);
    this.file = { ...this.file, ...changes };
  }

  #editNode(name: string | undefined, changes: Partial<FileNode> | undefined): undefined {
    const nodes = this.file.nodes.flatMap((it) => (it.name !== name ? it : changes ? { ...it, ...changes } : []));
    if (nodes.some(({ role }) => role === 'controlplane')) this.#edit({ nodes });
  }

  async #run({ command, node, gone = [], replaceRunning }: Job, lasts?: number, file = this.file) {
    const spec = specOf(file);
    const input = {
      up: spec,
      remove: { spec, node, gone: gone.length > 0 },
      replace: { spec, node },
      destroy: { spec, confirm: 'lab', gone },
      hold: { spec, node, shutdown: lasts === Infinity },
      release: { spec, node },
      shutdown: { spec, confirm: 'lab' },
      start: spec,
      restore: { spec, snapshot: 'latest', gone, replaceRunning },
    }[command];
    this.trace.push(
      `firstboot ${command} ${node ?? ''} ${gone.join()} with ${file.nodes.map((it) => `${it.name}@${it.address.slice(8)}`).join()} 1.${file.minor} ${file.endpoint.slice(8)}, for ${lasts ?? 'good'}`,
    );
    const outcome = await new Run(this.world, this.mutant).start(command, input, lasts);
    this.trace.push(...outcome.problems.map(({ type, message, next }) => `  ${type}: ${message} ${next}`));
    return outcome;
  }

  async #happen({ kind, pick, lasts }: Story['events'][number]): Promise<unknown> {
    const { file, world } = this;
    const node = file.nodes[pick % file.nodes.length]!;
    this.trace.push(`${kind}: ${node.name}`);
    switch (kind) {
      case 'add a worker':
      case 'add a control plane':
        return this.#edit({
          nodes: [...file.nodes, this.#newNode(kind === 'add a worker' ? 'worker' : 'controlplane')],
        });
      case 'drop':
        return node.address === file.endpoint || this.#editNode(node.name, undefined);
      case 'live change':
        return this.#edit({ live: 1 - file.live });
      case 'reboot change':
        return this.#edit({ reboot: 1 - file.reboot });
      case 'next minor':
      case 'skip a minor':
        return this.#edit({ minor: Math.min(35, file.minor + (kind === 'next minor' ? 1 : 2)) });
      case 'rename':
        return this.#editNode(node.name, { name: node.name.endsWith('x') ? node.name.slice(0, -1) : `${node.name}x` });
      case 'move':
        return node.address === file.endpoint || this.#editNode(node.name, { address: addressOf(++this.#made) });
      case 'toggle backup':
        return this.#edit({ backup: !file.backup });
      case 'older checkout':
        return this.#edit(this.#files.at(-1 - (pick % this.#files.length)) ?? file);
      case 'copy of the file': {
        const nodes = file.nodes.map((it, index) => ({ ...it, address: `192.0.2.${100 + index}` }));
        if (world.ledger?.state !== 'confirmed') return undefined;
        for (const { address } of nodes) world.boot(address);
        await this.#run({ command: pick % 2 === 0 ? 'up' : 'destroy' }, lasts, { ...file, nodes });
        return (world.boxes = world.boxes.filter(({ address }) => !nodes.some((it) => it.address === address)));
      }
      case 'dies':
        return (world.boxes = world.boxes.filter(({ address }) => address !== node.address));
      case 'is wiped':
        return Object.assign(world.at(node.address) ?? {}, { config: undefined, member: undefined });
      case 'stranger':
      case 'stranger with data':
        return world.boot(node.address, kind !== 'stranger');
      case 'remove':
        if (node.address !== file.endpoint) this.#editNode(node.name, undefined);
        break;
      default:
    }
    return this.#run(
      { command: kind, node: ['up', 'destroy', 'shutdown'].includes(kind) ? undefined : node.name },
      lasts,
    );
  }

  /** Does what a failure says. Returns the command that it names, where that is another than the one that failed. */
  #follow({ type, node: name, message, next }: Problem, failed: Job): Job | undefined {
    const { world, file } = this;
    const node = file.nodes.find((it) => it.name === name);
    const named = (pattern: RegExp): string | undefined => pattern.exec(next)?.[1];
    this.followed.add(type);

    if (/Power its machines on/.test(next)) return { command: 'start' };
    if (/If the endpoint is one that is dead/.test(next) && world.hasQuorum)
      return {
        command: 'replace',
        node: (file.nodes.find(({ address }) => address === file.endpoint) ?? file.nodes[0]).name,
      };
    const earlier = named(/set its address back to (\S+)/);
    if (earlier) return this.#editNode(name, { address: earlier });
    if (/make a replica on another node/.test(next))
      return void Object.assign(world.boxes.find((it) => it.config && !world.isWhole(it)) ?? {}, { rebuilds: 0 });
    if (/Let it recover/.test(next)) return void Array.from({ length: 3 }, () => world.passTime());
    if (next.startsWith('Power it on') && failed.command === 'start') return { command: 'hold', node: name };
    const isLost = /lost for good/.test(next) && !world.hasQuorum;
    const released = /firstboot release/.test(next) && !next.startsWith('Power it on') && !isLost;
    if (released && !next.startsWith('Set kubernetesVersion'))
      return {
        command: 'release',
        node: named(/firstboot release ([\w-]+)/) ?? heldNodes(specOf(file), world.applied)[0].name,
      };
    if (/roll\.allowDowntime/.test(next)) return this.#edit({ allowDowntime: true });
    if (/Set kubernetesVersion to the version that the cluster runs/.test(next))
      return this.#edit({ minor: Number(/from v1\.(\d+)/.exec(message)?.[1] ?? Math.max(...world.apiMinors())) });
    const step = named(/Go in steps, with the latest patch of each: v1\.(\d+)/);
    if (step) return this.#edit({ minor: Number(step) });
    if (/with the earlier versions in the file/.test(next))
      return this.#edit({ minor: Math.min(...world.apiMinors()) });
    const original = /in the place of \S+ \(([\d.]+)\)/.exec(message)?.[1];
    const own = named(/(?:If it is that machine, declare it at|Declare it at that address.*--gone) (\S+)/) ?? original;
    if (own && name) {
      const others = file.nodes.filter((it) => it.name === name || it.address !== own);
      const moved = others.map((it) => (it.name === name ? { ...it, address: own } : it));
      this.#edit({ nodes: node ? moved : [...moved, { name, role: 'controlplane', address: own }] });
      return { command: 'up' };
    }
    if (/put the addresses back/.test(next)) {
      const recorded = distinctMembers([
        ...(world.ledger?.controlPlanes ?? []).map((it) => ({ ...it, role: 'controlplane' })),
        ...(world.applied?.members ?? []),
      ]);
      const added = file.nodes.filter(
        (it) => !recorded.some((was) => was.name === it.name || was.address === it.address),
      );
      this.#edit({
        nodes: [...recorded.map(({ name: own, role, address }) => ({ name: own, role, address })), ...added],
      });
      const renamed = failed.command === 'replace' && !this.file.nodes.some((it) => it.name === failed.node);
      return renamed ? { command: 'up' } : undefined;
    }
    if (/; or reset it/.test(next))
      return void Object.assign(world.at(/\(([\d.]+)\)/.exec(message)![1]!)!, { config: undefined, member: undefined });
    if (/allowDisk/.test(next) && node) return void (world.at(node.address)!.precious = false);
    if (/declare it as the identity|declare its identity/.test(next) && node)
      return this.#editNode(name, { serial: world.at(node.address)?.serial });
    if (next.startsWith('Set endpoint to')) return this.#edit({ endpoint: VIP });
    if (/Take the other changes out of the file/.test(next) && node) {
      const { sysctls, env, network } = JSON.parse(world.at(node.address)!.config!.text).machine;
      return this.#edit({
        nodes: file.nodes.map((it) => (it === node ? { ...it, name: network.hostname } : it)),
        live: Number(sysctls.live),
        reboot: Number(env.REBOOT),
        minor: Math.min(...world.apiMinors()),
      });
    }
    const gone = named(/add: --gone (\S+)/);
    if (gone) {
      if (/once its disk is erased/.test(next))
        Object.assign(world.at(gone) ?? {}, { config: undefined, member: undefined });
      if (/declare a new machine/.test(next)) return world.boot(gone) as undefined;
      return void (failed.gone = [...(failed.gone ?? []), gone]);
    }
    if (/firstboot restore --snapshot latest/.test(next))
      return { command: 'restore', replaceRunning: /--replace-running/.test(next) };
    const removed = named(/firstboot remove ([\w.-]+?)\.?(?: |$)/);
    if (removed) {
      this.#editNode(removed, undefined);
      return { command: 'remove', node: removed, gone: / --gone/.test(next) ? [removed] : [] };
    }
    const replaced = named(/firstboot replace ([\w-]+)/);
    if (replaced) {
      const { address } = file.nodes.find((it) => it.name === replaced)!;
      if (!world.at(address)) world.boot(address);
      return { command: 'replace', node: replaced };
    }
    if (/has not formed yet/.test(next))
      for (const { address } of file.nodes) if (!world.at(address)) world.boot(address);
    if (/firstboot up/.test(next) && failed.command !== 'up') return { command: 'up' };
    if (next === 'Start again.') return undefined;
    throw new Error(`The operator cannot follow this: ${message} ${next}`);
  }

  async #mend(): Promise<void> {
    const { world } = this;
    let job: Job = { command: 'up' };
    world.powerOn();
    for (let runs = 0; runs < MOST_RUNS; runs += 1) {
      const { problems, warnings } = await this.#run(job);
      const undeclared = /firstboot remove ([\w.-]+)/.exec(warnings.join('\n'))?.[1];
      const held = /firstboot release ([\w-]+)/.exec(warnings.join('\n'))?.[1];
      if (problems[0]) job = this.#follow(problems[0], job) ?? job;
      else if (job.command !== 'up' || /firstboot up/.test(warnings.join())) job = { command: 'up' };
      else if (held) job = { command: 'release', node: held };
      else if (undeclared) job = { command: 'remove', node: undeclared };
      else return this.#checkHealth();
    }
    throw new Error(
      `The advice goes round in circles, with ${world.voters().length} of ${world.members.length} votes.`,
    );
  }

  #checkHealth(): void {
    const { world, file } = this;
    const unwell = specOf(file).nodes.filter(({ name, address, configDigest }) => {
      const box = world.at(address);
      return (
        box?.config?.digest !== configDigest ||
        !world.isReady(name) ||
        (isControlPlane(box) && !world.voters().includes(box))
      );
    });
    if (unwell.length > 0 || world.backupScheduled !== file.backup)
      throw new Error(
        `up succeeded, and the cluster is not as its file says: ${unwell.map(({ name }) => name).join()}`,
      );
  }
}

/** Throws with the trace where a promise is broken or the advice leads nowhere. */
export async function check(story: Story): Promise<Set<string>> {
  const play = new Play(story);
  await play.play().catch((error: unknown) => {
    throw new Error(`${String(error)}\n${play.trace.slice(0, 40).join('\n')}`, { cause: error });
  });
  return play.followed;
}
