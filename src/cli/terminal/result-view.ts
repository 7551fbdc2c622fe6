// What came of applyCluster.
import { listOf } from '../../domain/problems.js';
import type { ApplyResult, FirstBootResult } from '../../domain/results.js';
import type { RollResult } from '../../domain/roll/types.js';
import { errorDocument, RunFailure } from '../session/failure.js';
import { EXIT, type Outcome } from '../session/outcome.js';
import { ingressOutcome } from './ingress-view.js';
import { count, type Line, paint, problemLines, warningLines } from './text.js';

const BOOTSTRAP: Record<FirstBootResult['bootstrap'], string> = {
  performed: 'etcd was bootstrapped',
  adopted: 'its running etcd was adopted',
  already: 'etcd was running already',
};

function healthyLines(boot: FirstBootResult, roll?: RollResult): Line[] {
  const named = (nodes: readonly { name: string; action: string }[], action: string, verb: string): string[] => {
    const names = nodes.filter((node) => node.action === action).map(({ name }) => name);
    return names.length > 0 ? [`${verb} ${listOf(names)}.`] : [];
  };
  const rolled = roll?.nodes ?? [];
  const done = [
    ...named(boot.nodes, 'applied', 'Configured'),
    ...named(rolled, 'updated', 'Updated'),
    ...named(rolled, 'rebooted', 'Updated and rebooted'),
    ...named(rolled, 'upgraded', 'Upgraded'),
  ];
  return [
    ...warningLines([...new Set([...(roll?.warnings ?? []), ...(boot.warnings ?? [])])]),
    [
      paint('green', `${boot.cluster} is healthy`),
      `: ${count(boot.nodes.length, 'node')} at ${boot.kubeconfig.endpoint}; ${BOOTSTRAP[boot.bootstrap]}.`,
    ],
    ...(done.length > 0 ? done : ['No node was changed.']),
  ];
}

function stagedLines({ nodes }: RollResult, notInstalled: readonly string[]): Line[] {
  const staged = nodes.filter(({ action }) => action === 'staged').map(({ name }) => name);
  return [
    [paint('yellow', 'Staged: '), `${listOf(staged)} will run the new config only after a reboot.`],
    'Reboot each with talosctl, or set its mode to auto. Then run this command again.',
    ...(notInstalled.length > 0 ? [`Until then ${listOf(notInstalled)} will not be installed.`] : []),
  ];
}

export type ApplyOutcome = Required<Omit<Outcome, 'raw'>> & { result: ApplyResult };

function outcomeOf(result: ApplyResult): ApplyOutcome {
  if (result.state === 'staged') {
    const { warnings, roll, notInstalled } = result;
    const lines = [...warningLines(warnings ?? roll.warnings), ...stagedLines(roll, notInstalled)];
    return { code: EXIT.findings, json: result, lines, result };
  }
  const { cluster, roll, schedules } = result;
  const ingress = result.ingress && ingressOutcome(cluster, result.ingress);
  const lines = [
    ...healthyLines(result, roll),
    ...(schedules.length > 0 ? [`Updated the schedules ${schedules.join(', ')}.`] : []),
    ...(ingress?.lines ?? []),
  ];
  return { code: ingress?.code ?? EXIT.done, json: result, lines, result };
}

/** Where only the ingress has failed, the cluster is healthy all the same, which the user is still told. */
export async function applyOutcome(applying: Promise<ApplyResult>): Promise<ApplyOutcome> {
  try {
    return outcomeOf(await applying);
  } catch (error) {
    if (!(error instanceof RunFailure) || !error.details['result']) throw error;
    const { result, lines } = outcomeOf(error.details['result'] as ApplyResult);
    return {
      code: EXIT.failed,
      json: { ...result, ingress: errorDocument(error.problems) },
      lines: [...lines, 'Its ingress was not published:', ...problemLines(error.problems)],
      result,
    };
  }
}
