// Installs the packages and builds, each only where it is missing or out of date.
import { installPackages, run } from './packages.js';
import { isBuilt } from './stamp.js';

installPackages();
if (!isBuilt()) run('npm run build');
