// Adds its name to a shared list by compare-and-set, `rounds` times, and prints each version that it won.
import { once } from 'node:events';
import { openStore } from '../../../dist/adapters/store/open.js';

const [key, name, rounds] = process.argv.slice(2);
const store = openStore(process.env);
const path = { mount: 'secret', key };
console.log('ready');
await once(process.stdin.resume(), 'end');
for (let won = 0; won < Number(rounds);) {
  const found = await store.read(path);
  const write = await store.write(path, { names: [...(found.fields?.names ?? []), name] }, found.version ?? 0);
  if (write.state !== 'written') continue;
  won++;
  console.log(write.version);
}
// The store is left open: no timer or socket of its own may keep a process alive.
