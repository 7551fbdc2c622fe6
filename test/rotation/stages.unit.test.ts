// Whichever nodes have had a stage when a rotation stops, they work together and take the stored credentials.
import { createPublicKey, generateKeyPairSync, randomBytes } from 'node:crypto';
import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { parseAllDocuments, stringify } from 'yaml';
import { encryptionKeysOf, keysInUse } from '../../src/domain/config/encryption.js';
import { authorityIn, type Stage, stagesFor, trustedFrom } from '../../src/domain/rotation/stages.js';
import { BUNDLE_PATHS, keysIn, renewed, replaceable } from '../../src/prepare/rotation/keys.js';
import { stageConfig } from '../../src/prepare/rotation/stage-config.js';

const pem = (): string => `-----BEGIN X-----\n${randomBytes(9).toString('base64')}\n-----END X-----\n`;
const signingKey = (): string =>
  generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey.export({ type: 'sec1', format: 'pem' }).toString();
const documentsOf = (text: string) => parseAllDocuments(text).map((it) => it.toJS());
const [talos, kubernetes, aggregator] = [1, 2, 3].map(() => ({ cert: pem(), key: pem() }));
const [theirs, privateKey] = [pem(), signingKey()];

function config(controlPlane: boolean, newLayout: boolean, acceptsOwn: boolean): string {
  const pair = ({ cert, key }) => ({ crt: btoa(cert), key: controlPlane ? btoa(key) : '' });
  const own = acceptsOwn ? { acceptedCAs: [{ crt: btoa(theirs) }] } : {};
  const machine = { type: controlPlane ? 'controlplane' : 'worker', token: 'a.machine', ca: pair(talos), ...own };
  const providers = [
    { secretbox: { keys: [{ name: 'key2', secret: 'b' }] } },
    { aescbc: { keys: [{ name: 'key1', secret: 'a' }] } },
    { identity: {} },
  ];
  const documents = !newLayout
    ? []
    : controlPlane
      ? [
          { kind: 'KubeAPIServerCAConfig', issuingCA: kubernetes },
          { kind: 'KubeAggregatorCAConfig', issuingCA: aggregator },
          { kind: 'KubeServiceAccountConfig', issuer: { privateKey } },
          { kind: 'KubeEtcdEncryptionConfig', config: { resources: [{ resources: ['secrets'], providers }] } },
          { kind: 'KubeControllerManagerConfig', image: 'a' },
        ]
      : [{ kind: 'KubeAPIServerCAConfig', acceptedCAs: [kubernetes.cert] }];
  const cluster = { token: 'a.kubelet', ...(!newLayout && { ca: pair(kubernetes), ...own }) };
  return [{ machine, cluster }, ...documents]
    .map((it) => stringify(it, { aliasDuplicateObjects: false }))
    .join('---\n');
}

function changeOf(controlPlane: string, only?: 'talos' | 'kubernetes', needed = () => true) {
  const documents = documentsOf(controlPlane);
  const values = Object.values(BUNDLE_PATHS)
    .flat()
    .map((path) => [
      path,
      path.includes('serviceaccount') ? btoa(signingKey()) : path.startsWith('certs') ? btoa(pem()) : `new.${path}`,
    ]);
  const [old, replaces] = [keysIn(documents), replaceable(documents, only)];
  return { old, next: renewed(old, new Map(values), replaces, needed), replaces };
}

/** For each kind of key, the one that a node uses and all that it takes. */
function trustOf(text: string): Record<string, { uses?: string; takes: string[] }> {
  const documents = documentsOf(text);
  const of = (kind: string) => documents.find((it) => it.kind === `Kube${kind}Config`);
  const both = (uses: string | undefined, others: string[] = []) => ({ uses, takes: [uses ?? [], others].flat() });
  const inMain = ({ ca, acceptedCAs = [] }) =>
    both(
      atob(ca.crt),
      acceptedCAs.map(({ crt }) => atob(crt)),
    );
  const inDocument = (it) => it && both(it.issuingCA?.cert, it.acceptedCAs);
  const [accounts, atRest] = [of('ServiceAccount'), encryptionKeysOf(documents).map((it) => JSON.stringify(it))];
  return {
    Talos: inMain(documents[0].machine),
    Kubernetes: inDocument(of('APIServerCA')) ?? inMain(documents[0].cluster),
    aggregator: inDocument(of('AggregatorCA')),
    accounts:
      accounts &&
      both(
        createPublicKey(accounts.issuer.privateKey).export({ type: 'spki', format: 'pem' }).toString(),
        accounts.accepted?.publicKeys,
      ),
    atRest: atRest[0] ? both(atRest[0], atRest) : undefined,
  };
}

const stops = fc.record({
  newLayout: fc.boolean(),
  acceptsOwn: fc.boolean(),
  only: fc.constantFrom(undefined, 'talos', 'kubernetes'),
  stage: fc.nat(55),
  /** Three control planes and two workers. */
  done: fc.array(fc.boolean(), { minLength: 5, maxLength: 5 }),
});

function refusals({ newLayout, acceptsOwn, only, stage, done }, leftOut?: Stage): string[] {
  const texts = done.map((_, index) => config(index < 3, newLayout, acceptsOwn));
  const change = changeOf(texts[0], only);
  const stages = stagesFor(change.replaces).filter((it) => it !== leftOut);
  const at = stage % stages.length;
  const nodes = texts.map((text, index) => trustOf(stageConfig(text, change, stages[done[index] ? at : at - 1])));
  const cas = { Talos: 'certs.os.crt', Kubernetes: 'certs.k8s.crt' };
  const stored = Object.entries(cas).map(([of, path]) => {
    const trusted = stages
      .slice(0, at + 1)
      .filter((it) => authorityIn(it) === of)
      .map(trustedFrom)
      .findLast(Boolean);
    const crt = (which) => atob(change[which].values[path]);
    return [of, { uses: crt(trusted ? 'next' : 'old'), takes: (trusted ?? ['old']).map(crt) }];
  });
  const all = [...nodes, Object.fromEntries(stored)];
  return all.flatMap((one) =>
    all.flatMap((other) =>
      Object.keys(one).filter((kind) => one[kind]?.uses && other[kind] && !other[kind].takes.includes(one[kind].uses)),
    ),
  );
}

test('wherever a rotation stops, no node refuses another or the stored credentials', () => {
  fc.assert(
    fc.property(stops, (stop) => expect(refusals(stop)).toEqual([])),
    { seed: 1, numRuns: 300 },
  );
});

test.each<Stage>(['accept-talos', 'issue-talos', 'issue-kubernetes'])('without the stage %s, one does', (leftOut) => {
  expect(fc.sample(stops, { seed: 1, numRuns: 300 }).some((stop) => refusals(stop, leftOut).length > 0)).toBe(true);
});

test.each([false, true])(
  "a stage follows from the old config and the new alike, and keeps the user's own CAs",
  (newLayout) => {
    const old = config(true, newLayout, true);
    const change = changeOf(old);
    const next = stageConfig(old, change, 'drop-keys');
    for (const stage of stagesFor(change.replaces))
      expect(documentsOf(stageConfig(next, change, stage))).toEqual(documentsOf(stageConfig(old, change, stage)));
    expect([documentsOf(stageConfig(next, change, undefined)), trustOf(next)['Talos'].takes[1]]).toEqual([
      documentsOf(old),
      theirs,
    ]);
  },
);

test('values that Talos reads by other rules than YAML 1.2 stay as they are written', () => {
  const odd = 'x:\n  permissions: 0644\n  serial: 1234e567\n  on: yes\n  empty:\n';
  const old = config(true, false, false) + odd;
  expect(stageConfig(old, changeOf(old), 'issue-kubernetes').replaceAll('    ', '  ')).toContain(odd);
});

test('a snapshot needs every key of its time, and after a rotation only the first', () => {
  const old = config(true, true, false);
  const names = (text: string, keys = encryptionKeysOf) => keys(documentsOf(text)).map(({ name }) => name);
  const once = stageConfig(old, changeOf(old), 'drop-keys');
  const twice = stageConfig(
    once,
    changeOf(once, undefined, ({ name }) => name === 'rotated1'),
    'drop-keys',
  );
  expect([names(old, keysInUse), names(once), names(once, keysInUse), names(twice)]).toEqual([
    ['key2', 'key1'],
    ['rotated1', 'key2', 'key1'],
    ['rotated1'],
    ['rotated2', 'rotated1'],
  ]);
});
