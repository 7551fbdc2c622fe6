// containerd's and the kubelet's words for a failed pull can quote a mirror's URL, which can hold a login.

const DENIED = /\b40[13]\b|unauthorized|denied|insufficient_scope/i;

const CAUSES = [
  [/no such host|server misbehaving|lookup \S+ on /, "its registry's name does not resolve"],
  [/x509|certificate/, "its registry's certificate is not trusted"],
  [/\b429\b|Too Many Requests/i, 'its registry limits the rate of pulls'],
  [DENIED, 'its registry refuses access'],
  [/not found/, 'its registry does not have it'],
  [/timeout|deadline exceeded|connection refused|unreachable|no route/, 'its registry does not answer'],
] as const;

const IMAGE = /^[\w.-]+(:\d+)?(\/[\w.-]+)*(:[\w.-]+)?(@sha256:[0-9a-f]{64})?$/;

/** Trying again does not help. The image's own name is left out, since a tag can be any number. */
export function isPullDenied(text: string): boolean {
  return CAUSES.find(([pattern]) => pattern.test(text.replace(/\S*[/@]\S*/g, '')))?.[0] === DENIED;
}

/** "the image X: why", of which it leaves out what the text does not tell. */
export function describePullFailure(text: string, image = /image "([^"]{1,300})"/.exec(text)?.[1]): string {
  const cause = CAUSES.find(([pattern]) => pattern.test(text))?.[1];
  return `${image && IMAGE.test(image) ? `the image ${image}` : 'its image'}${cause ? `: ${cause}` : ''}`;
}
