import { readFileSync } from 'node:fs';
import { describe, expect, test } from '@jest/globals';
import { parseSecretYaml } from '../../../src/adapters/yaml.js';
import { newWarnings, RULES, warningsOf } from '../../../src/domain/config/rules/index.js';
import { setsField } from '../../../src/domain/config/setting.js';
import { CASES } from './rule-cases.js';
import { type Case, link, machine, reportsOf, set, verdictOf } from './rules-support.js';

const caseOf = (it: Case | object[]): Case => (Array.isArray(it) ? { config: it } : it);

describe('the config rules', () => {
  test.each(CASES)('judge %s', (_, it, verdict) => {
    expect(verdictOf(caseOf(it))).toBe(verdict);
  });

  test('each have a case, and are in the docs under their level', () => {
    const names = RULES.map(({ name }) => name);
    const covered = new Set(CASES.flatMap(([, , verdict]) => verdict.replaceAll('!', '').split(' ')));
    expect(names.filter((name) => !covered.has(name))).toEqual([]);
    const words = { always: 'Always refused', refuse: 'Refused', confirm: 'Held', warn: 'Warning' };
    const lists = readFileSync('docs/reference/rules.md', 'utf8').matchAll(/([A-Z][a-z ]+): (`[`a-z, -]+`)/g);
    const listed = [...lists].flatMap(([, level, list]) => list!.split(', ').map((name) => `${name} ${level}`));
    expect(listed.sort()).toEqual(RULES.map(({ name, level }) => `\`${name}\` ${words[level]}`).sort());
    expect(new Set(names).size).toBe(names.length);
  });

  test("refuse a config that the node has already only for what threatens the cluster's identity or a disk", () => {
    const refusing = CASES.flatMap(([, it]) => reportsOf(caseOf(it), { isUnchanged: () => true }).refusals);
    expect(new Set(refusing.map(({ rule }) => rule))).toEqual(
      new Set([
        'machine-type',
        'second-etcd-cluster',
        'cluster-identity-missing',
        'other-secrets',
        'duplicate-hostname',
        'address-is-vip',
        'patch-overrides-disk',
        'patch-sets-hostname',
      ]),
    );
  });

  test('are silent once acknowledged, except for what is sure to fail', () => {
    const it = {
      config: [set('machine.files', [{ op: 'create', path: '/etc/a' }])],
      liveEndpoint: 'https://old.example.com',
      cluster: { controlPlaneCount: 2 },
    };
    expect(verdictOf(it)).toBe('!file-outside-var !endpoint-changed even-control-planes');
    const acknowledged = ['file-outside-var', 'endpoint-changed', 'even-control-planes'];
    expect(verdictOf(it, { acknowledged })).toBe('!file-outside-var');
    expect(verdictOf(it, { acknowledged, isUnchanged: () => true })).toBe('');
  });

  test("list the machine's links and resolvers", () => {
    const entry = { interface: 'ens3', addresses: ['192.0.2.11/24'], routes: [{ gateway: '192.0.2.1' }] };
    const config = [set('machine.network.interfaces', [entry])];
    expect(reportsOf({ config, machine: machine(link('eth1', { carrier: false })) })).toMatchObject({
      refusals: [{ what: expect.stringMatching(/names ens3.*eth0 \(52:54:00:00:00:00\), eth1 \(\S+, no carrier\)/) }],
      warnings: [{ remedy: expect.stringContaining('the machine now uses 192.0.2.53') }],
    });
  });

  test('quote no secret that was pasted into a field at fault', () => {
    const secret = 'c2VjcmV0+hunter2/hunter2==';
    const configuration = { exemptions: { namespaces: [secret, secret], usernames: [secret, secret] } };
    const config = [
      set('machine.files', [
        { op: 'create', path: secret },
        { op: secret, path: secret },
      ]),
      set('machine.kubelet.extraArgs', { 'node-labels': `k8s.io/${secret}`, [`-${secret}`]: secret, config: secret }),
      set('machine.network.interfaces', [{ interface: secret }, { deviceSelector: { hardwareAddr: secret } }]),
      set('machine.env', { [secret]: `\${A}${secret}` }),
      set('cluster.controlPlane.endpoint', `https://${secret}`),
      set('cluster.apiServer.admissionControl', [{ name: 'PodSecurity', configuration }]),
    ];
    const { refusals, warnings } = reportsOf({ config, file: {}, machine: machine() });
    expect(refusals.length).toBeGreaterThan(7);
    expect(warningsOf([...refusals, ...warnings]).join()).not.toContain('hunter');
  });

  test('say a fault once for all nodes, and a bounded number of times for one', () => {
    const config = [
      set(
        'machine.files',
        Array.from({ length: 900 }, (_, i) => ({ op: 'create', path: `/etc/a${i}` })),
      ),
    ];
    const { refusals } = reportsOf({ config, others: { w1: { config } } });
    expect(refusals.map(({ nodes }) => nodes.length)).toEqual([2, 2, 2, 2, 2]);
  });

  test("let a plan leave out the warnings that prepare has given with a patch's name", () => {
    const it = { config: [set('machine.controlPlane.scheduler.disabled', true)] };
    const prepared = warningsOf(reportsOf(it, { patchOf: () => 'patches[0]' }).warnings);
    expect(prepared).toEqual([expect.stringContaining('patches[0]')]);
    expect(newWarnings([...warningsOf(reportsOf(it).warnings), 'Another.'], prepared)).toEqual(['Another.']);
  });
});

test('a patch sets a field by its value, by a key, or by deleting what holds it', () => {
  const files = [set('machine.files', [{ path: '/a' }, { path: '/b' }])];
  expect(['/b', '/c'].map((path) => setsField(files, 'machine.files.path', path))).toEqual([true, false]);
  expect(setsField([set('machine.sysctls', { 'a.b': 1 })], 'machine.sysctls', 'a.b')).toBe(true);
  expect(setsField([set('machine.features', { $patch: 'delete' })], 'machine.features.kubePrism')).toBe(true);
  expect(setsField([{ kind: 'LinkConfig', name: 'a' }], 'BondConfig.name')).toBe(false);
});

test('a repeated key is refused with its line, and merge keys still work', () => {
  expect(parseSecretYaml('a: 1\n---\nb:\n  c: 1\n  "c": 2\n')).toEqual({
    parsed: false,
    where: 'line 5: duplicate key',
  });
  expect(parseSecretYaml('a: &a {x: 1}\nb: &b {y: 2}\nc: {<<: *a, <<: *b, x: 3}')).toMatchObject({
    documents: [{ c: { x: 3, y: 2 } }],
  });
});
