import { runInContext } from 'node:vm';
import { TestEnvironment } from 'jest-environment-node';
import Runtime from 'jest-runtime';

// Once a test has ended, jest refuses an import() until the next begins, although concurrent ones are still running.
Runtime.prototype.leaveTestCode = () => {};

const BUILT_INS =
  'Array Buffer Error JSON Map Math Number Object Promise Reflect RegExp Set String Symbol Uint8Array WeakMap';

export default class extends TestEnvironment {
  async setup() {
    await super.setup();
    // In jest's sandbox each use of a global is a call into Node, which V8 cannot optimise. A constant of that name is not.
    runInContext(`const { ${BUILT_INS.replaceAll(' ', ', ')} } = globalThis;`, this.getVmContext());
  }
}
