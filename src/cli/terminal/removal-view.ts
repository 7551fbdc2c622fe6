// What came of remove, replace and destroy.
import { label, listOf } from '../../domain/problems.js';
import type { DepartedNode, DestroyResult, RemoveResult, ReplaceResult } from '../../domain/removal/types.js';
import { shellWord } from '../../domain/shell-word.js';
import { EXIT, type Outcome } from '../session/outcome.js';
import { ingressOutcome } from './ingress-view.js';
import { count, type Line, paint, warningLines } from './text.js';

const OUTCOMES = { wiped: 'erased and in maintenance mode', stopped: 'stopped', gone: 'given up' };

function diskLines({ name, disksWiped, disksKept }: DepartedNode): string[] {
  return [
    ...(disksWiped.length > 0 ? [`Erased on ${name}: ${listOf(disksWiped)}.`] : []),
    ...(disksKept.length > 0 ? [`Still holding data on ${name}: ${listOf(disksKept)}.`] : []),
  ];
}

function changeOutcome(result: RemoveResult, headline: Line): Outcome {
  const { cluster, node, snapshot, meshUpdated, warnings } = result;
  const ingress = result.ingress && ingressOutcome(cluster, result.ingress);
  const lines = [
    ...warningLines(warnings),
    headline,
    ...(node ? diskLines(node) : []),
    ...(snapshot ? [`The backup from before is ${snapshot}.`] : []),
    ...(meshUpdated.length > 0 ? [`Updated the mesh peers of ${listOf(meshUpdated)}.`] : []),
    ...(ingress?.lines ?? []),
  ];
  return { code: ingress?.code ?? EXIT.done, json: result, lines };
}

export function removeOutcome(result: RemoveResult, name: string): Outcome {
  const { node, cluster } = result;
  const machine = node ? `: its machine is ${OUTCOMES[node.outcome]}.` : ', as it was before.';
  return changeOutcome(result, [paint('green', `${node?.name ?? name} is out of ${cluster}`), machine]);
}

export function replaceOutcome(result: ReplaceResult): Outcome {
  const { installed, healthy, cluster } = result;
  const state = healthy
    ? `${cluster} is healthy.`
    : `another node of ${cluster} is down, so its health was not checked.`;
  const outcome = changeOutcome(result, [paint('green', `${label(installed)} is replaced`), `, and ${state}`]);
  return healthy ? outcome : { ...outcome, code: EXIT.findings };
}

export function destroyOutcome(result: DestroyResult, path: string): Outcome {
  const { cluster, nodes, snapshot, schedules, warnings } = result;
  const counts = Object.entries(OUTCOMES).flatMap(([outcome, words]) => {
    const { length } = nodes.filter((it) => it.outcome === outcome);
    return length > 0 ? [`${count(length, 'machine')} ${words}`] : [];
  });
  const lines = [
    ...warningLines(warnings),
    [paint('green', `${cluster} is destroyed`), `: ${counts.join(', ')}.`],
    ...nodes.flatMap(diskLines),
    ...(snapshot ? [`Its last backup is ${snapshot}.`] : []),
    ...(schedules.length > 0 ? [`Deleted the schedules ${schedules.join(', ')}.`] : []),
    `Its keys and history stay. Build it again with: firstboot up ${shellWord(path)}`,
  ];
  return { json: result, lines };
}
