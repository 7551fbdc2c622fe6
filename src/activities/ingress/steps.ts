export const ingressSteps = {};
