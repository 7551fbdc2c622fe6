import { accessSync, constants, existsSync, mkdirSync, symlinkSync } from 'node:fs';
import { delimiter, join, resolve } from 'node:path';

/**
 * Links the pinned version of each program into `bin`, whatever PATH holds. A setting such as FIRSTBOOT_TEST_TALOSCTL
 * names another. A program that cannot be had fails the tests that need it, and no others.
 * @param {string} bin @param {(path: string) => Promise<Record<string, Function>>} product Loads a module of src.
 */
export async function linkPrograms(bin, product) {
  const { PROGRAM_NAMES } = await product('adapters/programs/catalog');
  const { ensureProgram } = await product('adapters/programs/ensure');
  const { findConda } = await product('adapters/programs/conda');
  const folders = (process.env.PATH ?? '').split(delimiter);
  const env = { ...process.env, MAMBA_EXE: findConda(process.env) };
  mkdirSync(bin);
  for (const name of PROGRAM_NAMES) {
    const other = process.env[`FIRSTBOOT_TEST_${name.toUpperCase().replaceAll('-', '_')}`];
    if (other) accessSync(other, constants.X_OK);
    const PATH = folders.filter((folder) => !existsSync(join(folder, name))).join(delimiter);
    try {
      symlinkSync(other ? resolve(other) : await ensureProgram(name, { ...env, PATH }), join(bin, name));
    } catch (error) {
      console.error(`${error.message}\nThe tests that need ${name} will fail.`);
      // Without this, one from PATH would take its place.
      symlinkSync('/usr/bin/false', join(bin, name));
    }
  }
}
