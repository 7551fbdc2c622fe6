import { createServer } from 'node:http';
import { expect, test } from '@jest/globals';
import { imageFactory } from '../../src/adapters/image-factory.js';
import { localServers } from '../support/local-server.js';

const serve = localServers();
const ANSWERS: Record<string, string> = {
  '/schematics/two':
    'customization:\n  systemExtensions:\n    officialExtensions: [siderolabs/iscsi-tools, siderolabs/i915]\n',
  '/schematics/plain': 'customization: {}\n',
  '/schematics/portal': '<html>Please log in</html>',
};

test("a schematic's extensions are unknown, and not none, unless the factory lists them", async () => {
  const server = createServer(({ url = '' }, response) =>
    response.writeHead(url in ANSWERS ? 200 : 404).end(ANSWERS[url]),
  );
  const extensionsOf = imageFactory({ FIRSTBOOT_IMAGE_FACTORY: `http://${await serve(server)}/` })!;
  const { signal } = new AbortController();
  expect(await Promise.all(['two', 'plain', 'portal', 'other'].map((id) => extensionsOf(id, signal)))).toEqual([
    ['iscsi-tools', 'i915'],
    [],
    undefined,
    undefined,
  ]);
  expect(imageFactory({ FIRSTBOOT_IMAGE_FACTORY: 'none' })).toBeUndefined();
});
