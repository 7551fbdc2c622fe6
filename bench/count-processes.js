// Loaded into a worker with --import. Appends a byte to the named file for each process that the worker starts.
import { subscribe } from 'node:diagnostics_channel';
import { appendFileSync } from 'node:fs';

subscribe('child_process', () => appendFileSync(process.env.BENCH_PROCESS_COUNT, '.'));
