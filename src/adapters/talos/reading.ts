import type { Answer, Reading, Resource, ResourceName, ServerCertificate } from './port.js';

/** Joins the answers for `names`, in their order. One fault fails the reading. */
export function readingOf<Name extends ResourceName>(
  names: readonly Name[],
  answers: readonly Answer<Resource[]>[],
  certificate: ServerCertificate | undefined,
): Answer<Reading<Name>> {
  const lists: Resource[][] = [];
  for (const answer of answers) {
    if (!answer.ok) return answer;
    lists.push(answer.value);
  }
  const resources = Object.fromEntries(names.map((name, index) => [name, lists[index]])) as Record<Name, Resource[]>;
  return { ok: true, value: { resources, ...(certificate && { certificate }) } };
}
