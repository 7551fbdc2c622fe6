import { harness } from '../../support/harness.js';

export const { lab, service, ownService } = harness();
