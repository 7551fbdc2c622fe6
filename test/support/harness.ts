import { afterAll, beforeAll } from '@jest/globals';
import { Lab, type LabOptions } from './lab.js';
import { Service, type ServiceOptions } from './service.js';

export { failureOf } from './service.js';

/**
 * One worker for a test file, and labs on it, all ended after the file's last test. Labs share nothing, so tests that
 * leave the worker alone can be `test.concurrent`.
 */
export function harness(options: () => ServiceOptions | Promise<ServiceOptions> = () => ({})) {
  const services: Service[] = [new Service()];
  const labs: Lab[] = [];
  const service = services[0]!;
  let opening: Promise<Service> | undefined;
  const opened = () => (opening ??= Promise.resolve(options()).then((settings) => service.open(settings)));

  beforeAll(opened);
  afterAll(async () => {
    await Promise.all(labs.map((it) => it.close()));
    await Promise.all(services.map((it) => it.close()));
  });

  return {
    service,
    lab: async (labOptions?: LabOptions, on?: Service): Promise<Lab> => {
      const lab = new Lab(on ?? (await opened()), labOptions);
      labs.push(lab);
      return lab.open();
    },
    /** A further worker and queue, for a test that kills its worker or needs other settings. */
    ownService: (settings?: ServiceOptions): Promise<Service> => {
      const own = new Service();
      services.push(own);
      return own.open(settings);
    },
  };
}
