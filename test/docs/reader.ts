// Follows a guide as a person does: on a terminal, a line at a time, editing cluster.yaml as the page says.
import { chmodSync, readFileSync } from 'node:fs';
import { delimiter, dirname } from 'node:path';
import { parse, stringify } from 'yaml';
import { isMap } from '../../src/domain/config/tree.js';
import type { Cli, CliProcess } from '../support/cli.js';
import { CLI } from '../support/worker.js';

export interface Block {
  /** `<page>#<heading>`. */
  section: string;
  language: string;
  text: string;
}

export function blocksOf(page: string): Block[] {
  let heading = '';
  const parts = readFileSync(`docs/guides/${page}`, 'utf8').matchAll(/^#+ (.*)|^( *)```(\w*)\n([^]*?)^ *```/gm);
  return [...parts].flatMap(([, title, indent, language = '', text = '']) => {
    if (title !== undefined) heading = title;
    if (language !== 'sh' && language !== 'yaml') return [];
    return { section: `${page}#${heading}`, language, text: text.replace(new RegExp(`^${indent}`, 'gm'), '') };
  });
}

/** Maps merge, and so do nodes of one name. Anything else replaces. */
function merged(base: unknown, edit: unknown, key = ''): unknown {
  if (key === 'nodes' && Array.isArray(base) && Array.isArray(edit)) {
    const byName = (nodes: { name: string }[]) => Object.fromEntries(nodes.map((node) => [node.name, node]));
    return Object.values(merged(byName(base), byName(edit)) as object);
  }
  if (!isMap(base) || !isMap(edit)) return edit;
  return { ...base, ...Object.fromEntries(Object.keys(edit).map((it) => [it, merged(base[it], edit[it], it)])) };
}

export class Reader {
  readonly cli: Cli;
  /** What stands in the page for the reader's own addresses and keys, and what it is here. */
  readonly own: Map<string, string | (() => string)>;
  /** What a person does to the machines before they type a line that starts like this. */
  readonly before = new Map<string, () => void>();
  readonly #cluster: string;
  readonly #background: CliProcess[] = [];

  constructor(cli: Cli, cluster: string, own: Record<string, string>) {
    this.cli = cli;
    this.own = new Map(Object.entries(own));
    this.#cluster = cluster;
    this.program('firstboot', `exec "${process.execPath}" "${CLI}" "$@"`);
  }

  program(name: string, script: string): void {
    const path = this.cli.write(`../bin/${name}`, `#!/bin/sh\n${script}\n`);
    chmodSync(path, 0o755);
    this.cli.env['PATH'] = [dirname(path), process.env['PATH']].join(delimiter);
  }

  edit(change: (file: ReturnType<typeof parse>) => unknown): void {
    const file = parse(this.cli.read('cluster.yaml'));
    this.cli.write('cluster.yaml', stringify(change(file) ?? file));
  }

  /** Returns what the commands printed. Each must exit with 0, except that a plan with changes exits with 2. */
  async follow(section: string, typed = ''): Promise<string> {
    const blocks = blocksOf(section.split('#')[0]!).filter((block) => block.section === section);
    if (blocks.length === 0) throw new Error(`${section} has nothing to run.`);
    let printed = '';
    for (const block of blocks) {
      const text = [...this.own].reduce(
        (it, [example, own]) => it.replaceAll(example, () => (typeof own === 'string' ? own : own())),
        block.text,
      );
      if (/192\.0\.2\.|example\.com|s3:\/\//.test(text)) throw new Error(`An example's address is left in: ${text}`);
      if (block.language === 'yaml') {
        const edit: unknown = parse(text);
        this.edit((file) => merged(file, Array.isArray(edit) ? { nodes: edit } : edit));
      } else for (const line of text.trim().split('\n')) printed += await this.run(line, typed);
    }
    return printed;
  }

  async run(line: string, typed = ''): Promise<string> {
    for (const [start, act] of this.before) if (line.startsWith(start)) act();
    if (line.startsWith('export ')) {
      for (const [, name, value] of line.matchAll(/(\w+)=(\S+)/g)) this.cli.env[name!] = value;
      return '';
    }
    if (line.endsWith(' &')) {
      const started = this.cli.spawn('bash', ['-c', `exec env ${line.slice(0, -2)}`]);
      this.#background.push(started);
      return (await started.shows(/Schedules fire|Worker ready/)).input;
    }
    const env = { SHELL: '/bin/bash', TERM: 'dumb', NO_COLOR: '1' };
    const started = this.cli.spawn('script', ['-qefc', `stty cols 200 rows 50; ${line}`, '/dev/null'], { env });
    const answer = (question: RegExp, text: string): void =>
      void started.shows(question).then(
        () => started.type(`${text}\n`),
        () => {},
      );
    answer(/\[y\/N\]/, 'y');
    answer(/Type the cluster's name/, this.#cluster);
    if (line.endsWith('=-')) started.type(`${typed}\n`);
    const { code, stdout } = await started.ended;
    const printed = `$ ${line}\n${stdout.replaceAll('\r', '')}`;
    if (process.env['FIRSTBOOT_TEST_TRANSCRIPT']) process.stdout.write(printed);
    if (code !== 0 && !(code === 2 && line.startsWith('firstboot plan')))
      throw new Error(`Exit code ${code}:\n${printed}`);
    return printed;
  }

  async stop(): Promise<void> {
    await Promise.all(this.#background.splice(0).map((it) => it.signal('SIGTERM')));
  }
}
