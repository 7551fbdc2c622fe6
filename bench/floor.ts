/** The machines' step times, in milliseconds. */
export const TIMES = {
  install: 20_000,
  reboot: 10_000,
  services: 3000,
  etcdStart: 2000,
  etcdHealthy: 2000,
  join: 2000,
  apiServer: 8000,
  cni: 8000,
  healthPoll: 5000,
};

export const TO_CONVERGE_MS = TIMES.install + TIMES.reboot + TIMES.services;

/**
 * After the first member is healthy, its API server and the CNI race the other two members' joining and API servers.
 * etcd takes one learner at a time.
 */
export const AFTER_BOOTSTRAP_MS =
  TIMES.etcdStart +
  TIMES.etcdHealthy +
  Math.max(TIMES.apiServer + TIMES.cni, 2 * (TIMES.join + TIMES.etcdHealthy) + TIMES.apiServer);

/** The longest chain of steps. No tool can be faster. */
export const FLOOR_MS = TO_CONVERGE_MS + AFTER_BOOTSTRAP_MS;
