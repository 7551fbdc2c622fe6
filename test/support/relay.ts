import { type IncomingHttpHeaders, request, type RequestListener } from 'node:http';

/** Passes requests on, and notes each one's headers with the status that it got. */
export function relay(
  target: string,
  seen: [IncomingHttpHeaders, number?][] = [],
  extra: object = {},
): RequestListener {
  return (incoming, outgoing) => {
    const options = { method: incoming.method, headers: { ...incoming.headers, ...extra }, agent: false };
    const passed = request(target + incoming.url, options, (answer) => {
      seen.push([incoming.headers, answer.statusCode]);
      answer.on('error', () => outgoing.destroy()).pipe(outgoing.writeHead(answer.statusCode ?? 502, answer.headers));
    });
    incoming.pipe(passed.on('error', () => outgoing.destroy()));
  };
}
