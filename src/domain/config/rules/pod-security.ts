// The PodSecurity admission plugin, whose settings Talos passes on unread. The API server exits on bad ones.
import { isScalar } from '../setting.js';
import { at, listAt } from '../tree.js';
import { type Fault, rule, type Rule, shown, when } from './rule.js';

const NAMESPACE = /^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/;

function podSecurityRule(name: string, judge: (configuration: unknown, field: string) => Fault[]): Rule {
  return rule(name, 'refuse', ({ role, settings }) =>
    role === 'controlplane' ? settings.podSecurity.flatMap(({ field, value }) => judge(value, field)) : [],
  );
}

const exemptions = podSecurityRule('pod-security-exemption', (configuration, under) =>
  ['namespaces', 'runtimeClasses', 'usernames'].flatMap((list) => {
    const seen = new Set<string>();
    return listAt(configuration, `exemptions.${list}`).flatMap((item): Fault[] => {
      const value = isScalar(item) ? String(item) : '';
      const place = { field: `${under}.exemptions.${list}`, value };
      if (seen.has(value)) {
        const name = list === 'usernames' ? 'a user' : shown(value, NAMESPACE, 'a name');
        const remedy = "Take it out of the patch: a patch adds to the list, and Talos's own has kube-system";
        return [{ what: `exempts ${name} from pod security twice, which stops the API server`, remedy, ...place }];
      }
      seen.add(value);
      return when(list === 'namespaces' && !NAMESPACE.test(value), {
        what: 'exempts something from pod security that is not the name of a namespace, which stops the API server',
        remedy: 'List each namespace by its whole name, with no wildcard',
        ...place,
      });
    });
  }),
);

const defaults = podSecurityRule('pod-security-default', (configuration, under) =>
  ['enforce', 'audit', 'warn'].flatMap((mode) =>
    (
      [
        [mode, /^(privileged|baseline|restricted)?$/, 'privileged, baseline or restricted'],
        [`${mode}-version`, /^(latest|v1\.(0|[1-9]\d*))?$/, 'latest, or a version such as v1.34'],
      ] as const
    ).flatMap(([key, form, allowed]) => {
      const value = at(configuration, `defaults.${key}`) ?? '';
      return when(typeof value !== 'string' || !form.test(value), {
        what: `has a pod security default for ${key} that Kubernetes does not know, which stops the API server`,
        remedy: `Write ${allowed}`,
        field: `${under}.defaults.${key}`,
      });
    }),
  ),
);

export const POD_SECURITY_RULES = [exemptions, defaults];
