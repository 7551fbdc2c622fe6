import { Output } from '../../src/cli/terminal/output.js';
import { type Line, plain } from '../../src/cli/terminal/text.js';

/** Keeps what a command says. With answers, it stands for a terminal at which they are typed in turn. */
export class Screen extends Output {
  override readonly interactive: boolean;
  readonly lines: string[] = [];
  readonly #answers: string[];

  constructor(...answers: string[]) {
    super(false, {});
    this.interactive = answers.length > 0;
    this.#answers = answers;
  }

  override note(...lines: readonly Line[]): void {
    this.lines.push(...lines.map(plain));
  }

  override ask(question: string): Promise<string> {
    this.lines.push(question);
    return Promise.resolve(this.#answers.shift() ?? '');
  }
}
