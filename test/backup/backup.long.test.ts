// One file for jest, so that the tests of backups and of restores share a worker.
import { jest } from '@jest/globals';
import './backups.js';
import './defaults.js';
import './latest.js';
import '../restore/restores.js';

jest.setTimeout(600_000);
