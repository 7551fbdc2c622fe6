export const verifySteps = {};
