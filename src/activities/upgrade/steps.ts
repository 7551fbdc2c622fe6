import { reporting } from '../health/node-report.js';
import { awaitTalos } from './await-talos.js';
import { installTalos, rebootIntoTalos } from './install-talos.js';
import { noteManifestsDue, syncManifests } from './manifests.js';
import { pullImages } from './pull-images.js';

export const upgradeSteps = {
  pullImages,
  installTalos,
  rebootIntoTalos,
  awaitTalos: reporting(awaitTalos),
  noteManifestsDue,
  syncManifests,
};
