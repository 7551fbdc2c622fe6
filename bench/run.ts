// One run of one case, in a process of its own, so that the simulator's peak memory is that run's.
import { backup } from './backup.js';
import { boot, fleet, stored, takeover, up } from './boot.js';
import { clusters, clustersInVault } from './clusters.js';
import { help, plan, prepare } from './commands.js';
import { gates } from './gates.js';
import { cold, life } from './life.js';
import { patch, rules } from './patch.js';
import { baseline, topf, topfUpgrade } from './peers.js';
import { destroy, replace } from './removal.js';
import { roll } from './roll.js';
import { rotate, rotateCa } from './rotate.js';
import { values } from './values.js';
import { type Figures, Stack } from './stack.js';
import { upgrade, upgradeHistory } from './upgrade.js';

const CASES: Record<string, (stack: Stack, size: number) => Promise<Figures>> = {
  boot,
  stored,
  up,
  baseline,
  topf,
  fleet,
  takeover,
  clusters,
  'clusters-vault': clustersInVault,
  prepare,
  values,
  plan,
  help,
  roll,
  rotate,
  'rotate-ca': rotateCa,
  gates,
  upgrade,
  'upgrade-no-soak': (stack, size) => upgrade(stack, size, '1ms'),
  'topf-upgrade': topfUpgrade,
  life,
  cold,
  'upgrade-history': upgradeHistory,
  backup,
  replace,
  destroy,
  patch,
  rules,
};

const [name = '', size] = (process.argv[2] ?? '').split(':');
const measure = CASES[name];
if (!measure) throw new Error(`There is no case "${name}". There are: ${Object.keys(CASES).join(', ')}.`);
const stack = new Stack();
try {
  console.log(JSON.stringify(await measure(await stack.open(), Number(size ?? 5))));
} finally {
  await stack.close();
}
