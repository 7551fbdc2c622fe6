// One file for jest, so that all these tests share a worker.
import { jest } from '@jest/globals';
import './modes.js';
import './workers.js';
import './growing.js';

// Five tests run at once, and some are a story of five runs.
jest.setTimeout(600_000);
