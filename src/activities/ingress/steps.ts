import { loadRoutes } from './load-routes.js';

export const ingressSteps = { loadRoutes };
