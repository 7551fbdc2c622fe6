import { existsSync } from 'node:fs';
import { isRendered } from '../cluster-file/schema.js';
import { checkDraft } from '../cluster-file/spec-rules.js';
import { type Check, failed } from '../doctor/check.js';
import { checkSetup, type Subject } from '../doctor/doctor.js';
import { checkSchedules } from './schedule-checks.js';
import type { Call } from './session/call.js';
import { EXIT, type Outcome } from './session/outcome.js';
import { readSource } from './session/target.js';
import { type Colour, columns, paint } from './terminal/text.js';

const COLOURS: Record<Check['state'], Colour> = { pass: 'green', warn: 'yellow', fail: 'red', unknown: 'yellow' };

async function subjectOf(given: string | undefined): Promise<{ subject?: Subject; checks: Check[] }> {
  if (given === undefined && !['cluster.yaml', 'cluster.yml', 'cluster.lock.json'].some((name) => existsSync(name)))
    return { checks: [] };
  try {
    const source = await readSource(given);
    const checks: Check[] = [{ name: 'file', state: 'pass', found: `${source.path} is valid.` }];
    if (source.kind === 'lock') return { subject: { spec: source.spec }, checks };
    const { content } = source.file;
    const draft = checkDraft(content);
    const talosVersion = content.nodes.some(isRendered) ? content.talosVersion : undefined;
    return { subject: draft.valid ? { spec: draft.spec, talosVersion } : undefined, checks };
  } catch (error) {
    return { checks: [failed('file', error)] };
  }
}

export async function doctor({ args, env }: Call): Promise<Outcome> {
  const { subject, checks: first } = await subjectOf(args[0]);
  const checks = [first, ...(await Promise.all([checkSetup(env, subject), checkSchedules(env, subject?.spec)]))].flat();
  const any = (state: Check['state']): boolean => checks.some((check) => check.state === state);
  const rows = checks.flatMap(({ name, state, found, next }) => [
    [paint(COLOURS[state], state), name, found],
    ...(next ? [['', '', next]] : []),
  ]);
  const code = any('fail') ? EXIT.findings : any('unknown') ? EXIT.unknown : EXIT.done;
  return { code, json: { ok: code === EXIT.done, checks }, lines: columns(rows) };
}
