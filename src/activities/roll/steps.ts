export const rollSteps = {};
