export default async function teardown() {
  const server = globalThis.sharedTemporalServer;
  if (!server) return;
  const stopped = server.stop();
  // It holds nothing worth the seconds that an orderly stop can take.
  try {
    process.kill(server.pid, 'SIGKILL');
  } catch {
    // It has ended already.
  }
  await stopped;
}
