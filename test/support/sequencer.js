import Sequencer from '@jest/test-sequencer';

const SLOWEST_FIRST = ['package', 'workflows', 'cli', 'chaos', 'model', 'leaks'];

function rank({ path }) {
  const index = SLOWEST_FIRST.findIndex((folder) => path.includes(`/test/${folder}/`));
  return index < 0 ? SLOWEST_FIRST.length : index;
}

/** A fresh clone has no timings, and jest's guess from a file's size leaves a slow one to run alone at the end. */
export default class extends Sequencer {
  async sort(tests) {
    return (await super.sort(tests)).toSorted((a, b) => rank(a) - rank(b));
  }
}
