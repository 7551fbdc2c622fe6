import { runInContext } from 'node:vm';
import { TestEnvironment } from 'jest-environment-node';
import { chosenTiers, tierOf } from '../tiers.js';

const BUILT_INS =
  'Array Buffer Error JSON Map Math Number Object Promise Reflect RegExp Set String Symbol Uint8Array WeakMap';

/** Tests of other tiers are taken out, not skipped, so that a skipped test is always a fault. */
function keepChosen(block, file, title = '') {
  block.children = block.children.filter((child) => {
    if (child.type === 'test') return chosenTiers().includes(tierOf(file, title + child.name));
    keepChosen(child, file, title + child.name);
    return child.children.length > 0;
  });
}

export default class extends TestEnvironment {
  #file;

  constructor(config, context) {
    super(config, context);
    this.#file = context.testPath;
  }

  async setup() {
    await super.setup();
    // In jest's sandbox each use of a global is a call into Node, which V8 cannot optimise. A constant of that name is not.
    runInContext(`const { ${BUILT_INS.replaceAll(' ', ', ')} } = globalThis;`, this.getVmContext());
  }

  handleTestEvent({ name }, state) {
    if (name === 'run_start') keepChosen(state.rootDescribeBlock, this.#file);
  }
}
