// Why a program on a node has ended, from its output. Any word of that can be a secret, so all go through the scrubber.
import { textAt } from '../../domain/config/tree.js';
import { describePullFailure } from '../pull-failure.js';
import { scrubReasons } from './scrub.js';

/** Phrases that hold no value of a config, and are shown also where the scrubber would take a word out. */
const KNOWN = new RegExp(
  [
    'no space left on device|input/output error|read-only file system|structure needs cleaning|cannot allocate memory',
    'either install disk or diskSelector should be defined|no disks matched|entropy check failed',
    String.raw`invalid kernel flag: [a-z_/]{1,60}, expected value: \d{1,9}, actual value: \d{1,9}`,
    String.raw`unknown flag: --[a-z\d-]{1,60}(?!\S)|unrecognized feature gate: [A-Z][A-Za-z\d]{1,60}\b`,
  ].join('|'),
);
/** Such phrases too, but they do not say what has failed. */
const ERRNO = /permission denied|address already in use|no such file or directory|device or resource busy/;
/** A program that has started again logs lesser errors after the one that ended it. */
const FATAL_LINE =
  /^(Error|panic|fatal error): |^\s*\* |"(command failed|Failed to start \w+)"|"level":"(fatal|panic)"|^F\d{4} /;
const ERROR_LINE = /"err":|\berr="|^E\d{4} /;
const MOST_CHARACTERS = 2000;

export function isPullError(text: string): boolean {
  return /failed to pull image|error pulling image/.test(text);
}

/** An error of Talos or of a program on the node, less every value of the node's config. */
export function describeError(error: string, config: string): string {
  const text = error.slice(0, MOST_CHARACTERS);
  if (isPullError(text)) return `it cannot pull ${describePullFailure(text)}`;
  const scrubbed = scrubReasons(text, config).join('; ');
  const [known, errno] = [KNOWN, ERRNO].map((it) => it.exec(text)?.[0]);
  if (known) return scrubbed.includes(known) ? scrubbed : known;
  return !errno || scrubbed.includes(errno) ? scrubbed : `${scrubbed} (${errno})`;
}

function fromJson(line: string): string | undefined {
  try {
    const entry: unknown = JSON.parse(line.slice(line.indexOf('{')));
    return textAt(entry, 'err') ?? textAt(entry, 'error') ?? textAt(entry, 'msg');
  } catch {
    return undefined;
  }
}

/** The last error among these lines, or else the last line. Undefined where nothing of it may be shown. */
export function lastWordsIn(output: readonly string[], config: string): string | undefined {
  const lines = output.flatMap((it) => it.split('\n')).filter((it) => it.trim() !== '');
  const last = (pattern: RegExp): string | undefined => lines.findLast((it) => pattern.test(it));
  const line = last(FATAL_LINE) ?? last(ERROR_LINE) ?? lines.at(-1) ?? '';
  const error =
    fromJson(line) ??
    /\berr="(.*)"/.exec(line)?.[1]?.replaceAll('\\"', '"') ??
    line.replace(/^Error: |^[EF]\d{4} [^\]]*\] /, '');
  const words = describeError(error, config);
  return /[a-z]/i.test(words) ? words : undefined;
}

/** From Talos 1.13, the event of a service's exit ends with its last lines, quoted as Go does. */
export function lastWordsInEvent(event: string, config: string): string | undefined {
  const quoted = /\(last log "(.*)"\)$/s.exec(event)?.[1];
  const text = quoted?.replace(/\\(.)/g, (_, letter: string) => ({ n: '\n', t: '\t' })[letter] ?? letter);
  return text === undefined ? undefined : lastWordsIn([text], config);
}
