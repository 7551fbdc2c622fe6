import Sequencer from '@jest/test-sequencer';
import { isChosen } from '../tiers.js';

const SLOWEST_FIRST = [
  'package',
  'workflows',
  'cli',
  'chaos',
  'docs',
  'removal',
  'backup',
  'rotation',
  'model',
  'leaks',
];

function rank({ path }) {
  const index = SLOWEST_FIRST.findIndex((folder) => path.includes(`/test/${folder}/`));
  return index < 0 ? SLOWEST_FIRST.length : index;
}

/** A fresh clone has no timings, and jest's guess from a file's size leaves a slow one to run alone at the end. */
export default class extends Sequencer {
  async sort(tests) {
    const chosen = tests.filter(({ path }) => isChosen(path));
    // jest does not tell the global set-up which files will run.
    globalThis.chosenTestFiles = chosen.map(({ path }) => path);
    return (await super.sort(chosen)).toSorted((a, b) => rank(a) - rank(b));
  }
}
