// One file for jest, so that all these tests share a worker.
import { jest } from '@jest/globals';
import './alerts.js';
import './schedules.js';
import './renew.js';

// Five tests run at once, and one of them starts Vault and three workers in turn.
jest.setTimeout(600_000);
