// One file for jest, so that all these tests share a worker.
import { jest } from '@jest/globals';
import './checks.js';

// Five tests run at once.
jest.setTimeout(600_000);
