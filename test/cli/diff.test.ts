import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { parse, stringify } from 'yaml';
import { cluster, node, sharedBundle } from '../prepare/support.js';
import { type Cli, clis } from '../support/cli.js';
import { sopsWithKey } from '../support/sops.js';
import { CLI } from '../support/worker.js';

const newCli = clis();
const sops = await sopsWithKey();

function commit(cli: Cli): void {
  for (const args of [
    ['init', '-q'],
    ['add', '-A'],
    ['-c', 'user.name=a', '-c', 'user.email=a@example.com', 'commit', '-qm', 'a'],
  ])
    execFileSync('git', args, { cwd: cli.folder, env: cli.env });
}

test("the example's job for a pull request passes a bot's bump with no key, and fails on a problem", async () => {
  const cli = newCli();
  const workflow = parse(readFileSync('examples/ci/github.yaml', 'utf8')) as {
    jobs: { review: { steps: { run?: string }[] } };
  };
  const [show = '', check = ''] = workflow.jobs.review.steps.flatMap(({ run }) =>
    run?.includes('firstboot') ? [run] : [],
  );
  const summary = join(cli.root, 'summary');
  const step = (run: string) =>
    cli.spawn(
      'bash',
      [
        '-ec',
        run
          .replaceAll('npx --no -- firstboot', `node ${CLI}`)
          .replace(/jq -e .*/, `grep '"problems": \\[\\]' review.json`),
      ],
      {
        env: { GITHUB_STEP_SUMMARY: summary },
      },
    ).ended;
  const file = { varsFiles: ['values.sops.yaml'], patches: ['patches', 'ignored.yaml'] };
  sops.encrypt(cli.write('values.sops.yaml', 'token: hunter2\n'));
  cli.write('patches/a.yaml', 'machine:\n  env:\n    TOKEN: ${{ vars.token }}\n');
  cli.write('.gitignore', 'ignored.yaml\n');
  cli.write('ignored.yaml', 'debug: true\n');
  for (const edit of [{}, { talosVersion: 'v1.12.7' }]) {
    cli.write('cluster.yaml', stringify(cluster({ ...file, ...edit })));
    commit(cli);
  }

  expect(await step(show)).toMatchObject({ code: 0, stderr: '' });
  expect(readFileSync(summary, 'utf8')).toContain('| `cp1` | `Talos v1.12.6 to v1.12.7; drain and reboot` |');
  cli.write('cluster.yaml', stringify(cluster({ ...file, kubernetesVersion: 'v1.33.0' })));
  expect((await step(check)).code).toBe(1);
  expect(cli.read('review.json')).toContain('would downgrade Kubernetes');
  expect([existsSync(join(cli.folder, 'cluster.lock.json')), readdirSync(cli.env['TMPDIR']!)]).toEqual([false, []]);
  expect(await cli.run(['diff', '--base', 'no-such-ref'])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('no such commit'),
  });
});

test("config prints a node's pin, masked unless asked, for a cluster that is named from elsewhere in its repository", async () => {
  const cli = newCli({ TOKEN: 'hunter2' });
  cli.write('.git/HEAD', '');
  cli.write('docs/a.md', '');
  cli.write('clusters/one/secrets.yaml', await sharedBundle());
  const patches = [{ machine: { nodeLabels: { open: 'shown', closed: '${{ env.TOKEN }}' } } }];
  cli.write(
    'clusters/one/cluster.yaml',
    stringify(cluster({ secrets: 'secrets.yaml', patches, nodes: [node('cp1')] })),
  );
  const cwd = join(cli.folder, 'docs');
  expect((await cli.run(['prepare', 'lab'], { cwd })).code).toBe(0);

  const whole = await cli.run(['config', 'cp1', 'clusters/one', '--secrets'], { env: { TOKEN: undefined } });
  const { stdout } = await cli.run(['config', 'cp1', 'lab'], { cwd });
  expect(whole.stdout).toContain('closed: hunter2');
  expect(stdout).toMatch(/closed: \(masked\)\n[^]+ open: shown/);
  const long = whole.stdout
    .match(/[\w+/=.]{20,}/g)
    ?.filter((it) => /\d/.test(it) && !it.includes('.io/') && !it.includes('192.0.2'));
  expect(long?.length).toBeGreaterThan(10);
  expect(long?.filter((it) => stdout.includes(it))).toEqual([]);

  cli.write('clusters/two/cluster.yaml', stringify(cluster()));
  expect((await cli.run(['validate', 'lab'])).stderr).toContain('Several files describe a cluster named lab');
});
