export default {
  roots: ['<rootDir>/test'],
  testMatch: ['**/*.test.ts'],
  extensionsToTreatAsEsm: ['.ts'],
  moduleNameMapper: { '^(\\.{1,2}/.*)\\.js$': '$1' },
  transform: { '^.+\\.ts$': ['@swc/jest', { jsc: { parser: { syntax: 'typescript' }, target: 'es2022' } }] },
  globalSetup: '<rootDir>/test/support/global-setup.js',
  globalTeardown: '<rootDir>/test/support/global-teardown.js',
  testEnvironment: '<rootDir>/test/support/environment.js',
  testSequencer: '<rootDir>/test/support/sequencer.js',
  testTimeout: 300_000,
  // Most tests wait on simulated machines, so more files than cores run at once.
  maxWorkers: 3,
  workerIdleMemoryLimit: '1GB',
  // A worker with a large heap can need more than the default 500 ms to exit, with nothing left open.
  workerGracefulExitTimeout: 5000,
};
