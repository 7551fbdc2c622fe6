import { type Problem, ProblemError } from '../../domain/problems.js';
import type { ProgramName } from './catalog.js';

interface MissingProgram extends Problem {
  program: ProgramName;
}

/** A ToolMissing that a command can mend by installing the program. The name travels with the problem. */
export function missingProgram(program: ProgramName, message: string, next: string): ProblemError {
  const problem: MissingProgram = { type: 'ToolMissing', program, message, next };
  return new ProblemError(problem);
}

export function programsMissedIn(error: unknown): ProgramName[] {
  const problems: readonly (Problem & Partial<MissingProgram>)[] = error instanceof ProblemError ? error.problems : [];
  return problems.flatMap(({ program }) => program ?? []);
}
