import { formatDuration } from '../../domain/duration.js';
import type { RunStatus } from '../../domain/status.js';
import type { Output } from './output.js';
import { headline, type Screen, statusLines, tally, waitingText } from './status-view.js';
import { type Line, paint } from './text.js';

/** More changes than this at once are counted, not listed. */
const MOST_CHANGES = 20;
const SILENCE_MS = 10_000;
const SILENT = 'No service has answered for a while. The run waits for one; check with: firstboot doctor';

function screen(): Screen {
  return { columns: process.stderr.columns || 80, rows: process.stderr.rows || 24 };
}

/** A run's progress: a view that is redrawn on a terminal, and elsewhere a plain line for each change. */
export class Progress {
  readonly #out: Output;
  readonly #brief: boolean;
  readonly #told = new Map<string, string>();
  readonly #ticker: NodeJS.Timeout | undefined;
  #status: RunStatus | undefined;
  #heardAt = Date.now();

  constructor(out: Output, brief: boolean) {
    this.#out = out;
    this.#brief = brief;
    this.#ticker = out.live ? setInterval(() => this.#draw(), 1000).unref() : undefined;
  }

  /** Takes undefined for a query that got no answer. */
  show(status: RunStatus | undefined): void {
    if (status) [this.#status, this.#heardAt] = [status, Date.now()];
    if (this.#out.live) this.#draw();
    else if (status) this.#tell(status);
    else if (this.#silent() && this.#isNews('run', SILENT)) this.#out.note(SILENT);
  }

  /** The result tells what became of each node. To ask a closed run would take a replay of its history. */
  succeed(): void {
    const status = this.#brief ? undefined : this.#status;
    this.end(status && { ...status, phase: 'done', waitingFor: undefined, nodes: [] });
  }

  end(last: RunStatus | undefined): void {
    clearInterval(this.#ticker);
    this.#out.erase();
    if (!last) return;
    if (this.#out.live) this.#out.note(...statusLines(last, Date.now(), screen()), '');
    else this.#tell(last);
  }

  #silent(): boolean {
    return Date.now() - this.#heardAt > SILENCE_MS;
  }

  #draw(): void {
    const status = this.#status;
    const lines: Line[] = !status
      ? []
      : this.#brief
        ? [headline(status, Date.now())]
        : statusLines(status, Date.now(), screen());
    if (this.#silent()) lines.push(paint('yellow', SILENT));
    if (lines.length > 0) this.#out.draw(lines);
  }

  #isNews(subject: string, text: string): boolean {
    const news = this.#told.get(subject) !== text;
    this.#told.set(subject, text);
    return news;
  }

  #tell(status: RunStatus): void {
    const state = (it: { phase: string; waitingFor?: string | undefined }): string =>
      [it.phase, waitingText(it.waitingFor)].filter(Boolean).join(', ');
    const nodes = this.#brief ? [] : status.nodes.filter(({ phase }) => phase !== 'pending');
    const changed = nodes.filter((node) => this.#isNews(`node ${node.name}`, state(node)));
    const lines =
      changed.length > MOST_CHANGES
        ? [`nodes: ${tally(status.nodes)}`]
        : changed.map((node) => `${node.name}: ${state(node)}`);
    const worthTelling = !this.#brief || status.waitingFor !== undefined;
    if (worthTelling && this.#isNews('run', state(status)))
      lines.push(`${status.cluster ?? status.workflow}: ${state(status)}`);
    const elapsed = formatDuration(Math.max(0, Date.now() - Date.parse(status.startedAt)));
    this.#out.note(...lines.map((line) => `[${elapsed}] ${line}`));
  }
}
