// The process that holds the embedded server. Its argument is the folder of the database.
import { Host } from './host.js';
import { fileLogger } from './log.js';
import { pathsIn } from './settings.js';

const paths = pathsIn(process.argv[2] ?? '.');
// The database holds no secret, but whoever can write it can steer the worker.
process.umask(0o077);
// The gRPC library would send even a loopback call to the user's proxy.
process.env['no_grpc_proxy'] = '127.0.0.1';
// Its stderr is a pipe to the command that launched it, which may end first.
process.stderr.on('error', () => {});

const logger = fileLogger(paths.log, process.env['FIRSTBOOT_LOG_LEVEL']);
const host = new Host(paths, logger);
for (const name of ['SIGTERM', 'SIGINT', 'SIGHUP']) process.on(name, () => void host.stop());
process.on('uncaughtException', (error) => {
  logger.error('The embedded service has failed', { error });
  void host.stop();
});
if (!(await host.listen())) process.exit(0);
