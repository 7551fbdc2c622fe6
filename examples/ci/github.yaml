# Copy to .github/workflows/ in a repository that has cluster.yaml and cluster.lock.json, and talos-firstboot in its
# package.json. Whoever changes cluster.yaml runs `firstboot prepare`, and commits the lock file with it.
#
# A pull request can rewrite this file, so it must have nothing to reach for. BAO_TOKEN is a secret of the environments
# cluster-plan and cluster, never of the repository, and both take deployments from main alone. It has the policy from
# `firstboot store policy operator`.
name: cluster

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  # All that runs for a pull request. It has no login, and no runner that reaches the store or Temporal.
  validate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: npm ci
      - run: npx --no -- firstboot validate

  plan:
    needs: validate
    if: github.event_name == 'push'
    runs-on: self-hosted
    environment: cluster-plan
    steps:
      - uses: actions/checkout@v4
      - run: npm ci
      # Exit code 2 stands for changes or for problems, and only a plan without problems is saved.
      - run: |
          npx --no -- firstboot prepare --check
          npx --no -- firstboot plan --diff --markdown --out plan.json >> "$GITHUB_STEP_SUMMARY" || test $? -eq 2
        env:
          TEMPORAL_ADDRESS: ${{ vars.TEMPORAL_ADDRESS }}
          BAO_ADDR: ${{ vars.BAO_ADDR }}
          BAO_TOKEN: ${{ secrets.BAO_TOKEN }}
      - uses: actions/upload-artifact@v4
        with: { name: plan, path: plan.json, if-no-files-found: error }

  apply:
    needs: plan
    if: github.event_name == 'push'
    runs-on: self-hosted
    # Give this environment required reviewers. They read the plan in the run's summary.
    environment: cluster
    steps:
      - uses: actions/checkout@v4
      - run: npm ci
      - uses: actions/download-artifact@v4
        with: { name: plan }
      - run: npx --no -- firstboot up plan.json
        env:
          TEMPORAL_ADDRESS: ${{ vars.TEMPORAL_ADDRESS }}
          BAO_ADDR: ${{ vars.BAO_ADDR }}
          BAO_TOKEN: ${{ secrets.BAO_TOKEN }}
