/** Why one way of installing failed, in words that are safe to show. */
export class InstallError extends Error {}
