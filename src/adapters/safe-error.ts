import { textAt } from '../domain/config/tree.js';
import { errorCode } from './error-code.js';

/** What may be told of an unexpected error: its class, its code and where it was thrown, but never its message. */
export function safeToShow(error: unknown): { summary: string; frames: string[] } {
  const name = error instanceof Object ? error.constructor.name : typeof error;
  const code = errorCode(error);
  const stack = textAt(error, 'stack') ?? '';
  const message = textAt(error, 'message') ?? '';
  const afterMessage =
    message && stack.includes(message) ? stack.slice(stack.indexOf(message) + message.length) : stack;
  return {
    summary: code && /^[A-Z_0-9]+$/.test(code) ? `${name} (${code})` : name,
    frames: afterMessage
      .split('\n')
      .filter((line) => /^ {4}at .*:\d+:\d+\)?$/.test(line))
      .map((line) => line.trim())
      .slice(0, 8),
  };
}
