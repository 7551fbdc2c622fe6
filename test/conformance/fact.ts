import { test } from '@jest/globals';
import type { NodesFile } from './nodes-file.js';
import type { Site } from './site.js';

const NEEDS = {
  'a container': (site) => site.isContainer,
  'a machine': (site) => !site.isContainer,
  'an install': (site) => site.file.install !== undefined,
  'a worker': (site) => site.file.worker !== undefined,
  faults: (site) => site.file.spare?.faults !== undefined,
  'Talos 1.12': (site) => site.minor === 12,
  'Talos 1.13 or older': (site) => site.minor <= 13,
  'Talos 1.13 or newer': (site) => site.minor >= 13,
  'Talos 1.14': (site) => site.minor === 14,
} satisfies Record<string, (site: Site<NodesFile>) => boolean>;

type Need = keyof typeof NEEDS;
type Declare = (title: string, body: () => Promise<void>, ...needs: Need[]) => void;

export interface LeftOut {
  title: string;
  needs: string;
}

export interface Facts {
  fact: Declare;
  /** A fact that the later ones build on. Once it has failed, they fail at once and send nothing. */
  step: Declare;
  leftOut: LeftOut[];
}

export function factsFor(site: Site<NodesFile>): Facts {
  const leftOut: LeftOut[] = [];
  let unfinished: string | undefined;
  const declaring =
    (isStep: boolean): Declare =>
    (title, body, ...needs) => {
      const unmet = needs.filter((need) => !NEEDS[need](site));
      if (unmet.length > 0) return void leftOut.push({ title, needs: unmet.join(' and ') });
      const run = async (): Promise<void> => {
        if (unfinished) throw new Error(`Not tried, since this did not hold: ${unfinished}`);
        if (isStep) unfinished = title;
        site.bench.trying?.(title);
        await body();
        unfinished = undefined;
      };
      // oxlint-disable-next-line jest/expect-expect, jest/valid-title -- each fact brings its own title and assertions
      test(title, run, 3 * site.timeoutMs);
    };
  return { fact: declaring(false), step: declaring(true), leftOut };
}
