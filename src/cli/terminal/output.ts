import { createInterface } from 'node:readline';
import type { createLogUpdate } from 'log-update';
import type { Environment } from '../../adapters/home.js';
import type { Outcome } from '../session/outcome.js';
import { jsonText, type Line, printable, spansOf, warningLines } from './text.js';
import picocolors from 'picocolors';

type Stream = NodeJS.WriteStream;

/** The result goes to stdout, and all else to stderr. */
export class Output {
  readonly json: boolean;
  /** Whether stderr can be redrawn. */
  readonly live: boolean;
  /** Whether there is a person to ask. */
  readonly interactive: boolean;
  readonly #colours: boolean;
  #frame: ReturnType<typeof createLogUpdate> | undefined;
  #drawn = false;
  #answered = false;
  #closed = false;

  constructor(json: boolean, env: Environment) {
    const capable = env['TERM'] !== 'dumb';
    this.json = json;
    this.live = Boolean(process.stderr.isTTY) && capable;
    this.interactive = Boolean(process.stdin.isTTY && process.stderr.isTTY);
    this.#colours = capable && !env['NO_COLOR'];
  }

  /** Loads what `draw` needs, which a command without a terminal is spared. */
  async open(): Promise<void> {
    if (this.live) this.#frame = (await import('log-update')).createLogUpdate(process.stderr, { showCursor: true });
  }

  /** Progress, or advice. */
  note(...lines: readonly Line[]): void {
    this.#write(process.stderr, lines);
  }

  warn(...warnings: readonly string[]): void {
    this.note(...warningLines(warnings));
  }

  /** Prints the result. Only the first counts, so a command that stays up can give its own early. */
  result({ json, lines = [], raw }: Outcome): void {
    if (this.#answered) return;
    this.#answered = true;
    this.erase();
    if (this.json) process.stdout.write(`${jsonText(json)}\n`);
    else if (raw === undefined) this.#write(process.stdout, lines);
    else process.stdout.write(raw);
  }

  /** Replaces the live view, each line cut to the terminal's width. The next note or result erases it. */
  draw(lines: readonly Line[]): void {
    if (this.#closed) return;
    this.#drawn = true;
    this.#frame?.(
      lines.map((line) => this.#render(process.stderr, line, (process.stderr.columns || 80) - 1)).join('\n'),
    );
  }

  erase(): void {
    if (this.#drawn) this.#frame?.clear();
    this.#drawn = false;
  }

  /** One line of input, trimmed, and empty at the end of input. */
  async ask(question: string, signal?: AbortSignal): Promise<string> {
    this.erase();
    process.stderr.write(`${printable(question)} `);
    // The terminal does the line editing, so Ctrl-C stays a signal.
    const reader = createInterface({ input: process.stdin, terminal: false, signal });
    try {
      for await (const line of reader) return line.trim();
      process.stderr.write('\n');
      return '';
    } finally {
      reader.close();
    }
  }

  async agrees(question: string, signal?: AbortSignal): Promise<boolean> {
    return /^y(es)?$/i.test(await this.ask(`${question} [y/N]`, signal));
  }

  /** Keeps work that outlives an interruption from writing over the last words. */
  close(): void {
    this.#closed = true;
  }

  #write(stream: Stream, lines: readonly Line[]): void {
    if (this.#closed || lines.length === 0) return;
    this.erase();
    stream.write(lines.map((line) => `${this.#render(stream, line)}\n`).join(''));
  }

  #render(stream: Stream, line: Line, width = Infinity): string {
    const colours = picocolors.createColors(this.#colours && Boolean(stream.isTTY));
    let left = width;
    const parts = spansOf(line).map((span) => {
      const whole = printable(typeof span === 'string' ? span : span.text);
      const text =
        whole.length <= left ? whole : left > 0 ? `${whole.slice(0, left - 1).replace(/\p{Cs}$/u, '')}…` : '';
      left -= whole.length;
      return typeof span === 'string' || !text ? text : colours[span.colour](text);
    });
    return parts.join('');
  }
}
