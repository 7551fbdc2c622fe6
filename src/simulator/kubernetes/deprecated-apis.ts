export interface DeprecatedApi {
  group: string;
  version: string;
  resource: string;
  /** Such as `1.32`. */
  removedRelease: string;
}

/** The part of an API server's `/metrics` that tells which deprecated APIs it has been asked for since it started. */
export function deprecatedApiMetrics(requested: DeprecatedApi[]): string {
  const name = 'apiserver_requested_deprecated_apis';
  const lines = requested.map(
    ({ group, version, resource, removedRelease }) =>
      `${name}{group="${group}",removed_release="${removedRelease}",resource="${resource}",subresource="",version="${version}"} 1`,
  );
  const gauge = lines.length > 0 ? [`# TYPE ${name} gauge`, ...lines] : [];
  return [...gauge, '# TYPE apiserver_request_total counter', 'apiserver_request_total{code="200"} 1', ''].join('\n');
}
