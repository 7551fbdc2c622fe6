#!/usr/bin/env node
import { Command } from 'commander';

const program = new Command('firstboot');
program.command('worker').action(async () => (await import('./worker.js')).worker());
await program.parseAsync();
