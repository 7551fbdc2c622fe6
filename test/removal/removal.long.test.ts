// One file for jest, so that all these tests share a worker.
import { jest } from '@jest/globals';
import './remove.js';
import './replace.js';
import './destroy.js';

jest.setTimeout(600_000);
