# Copy to .github/workflows/ in a repository that has cluster.yaml and cluster.lock.json, and talos-firstboot in its
# package.json. Whoever changes cluster.yaml runs `firstboot prepare`, and commits the lock file with it.
name: cluster

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

env:
  TEMPORAL_ADDRESS: ${{ vars.TEMPORAL_ADDRESS }}
  BAO_ADDR: ${{ vars.BAO_ADDR }}

jobs:
  # It has no credentials, so it can run for a fork.
  validate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: npm ci
      - run: npx --no -- firstboot validate

  plan:
    needs: validate
    if: github.event_name == 'push' || github.event.pull_request.head.repo.full_name == github.repository
    runs-on: self-hosted
    permissions:
      contents: read
      pull-requests: write
    env:
      BAO_TOKEN: ${{ secrets.BAO_TOKEN }}
    steps:
      - uses: actions/checkout@v4
      - run: npm ci
      - run: npx --no -- firstboot prepare --check
      # Exit code 2 stands for changes or for problems, and only a plan without problems is saved.
      - run: npx --no -- firstboot plan --diff --markdown --out plan.json > plan.md || test $? -eq 2
      - run: cat plan.md >> "$GITHUB_STEP_SUMMARY"
      - if: github.event_name == 'pull_request'
        run: gh pr comment "$NUMBER" --body-file plan.md
        env:
          NUMBER: ${{ github.event.number }}
          GH_TOKEN: ${{ github.token }}
      - uses: actions/upload-artifact@v4
        with: { name: plan, path: plan.json, if-no-files-found: error }

  apply:
    needs: plan
    if: github.event_name == 'push'
    runs-on: self-hosted
    # Give this environment required reviewers.
    environment: cluster
    env:
      BAO_TOKEN: ${{ secrets.BAO_TOKEN }}
    steps:
      - uses: actions/checkout@v4
      - run: npm ci
      - uses: actions/download-artifact@v4
        with: { name: plan }
      - run: npx --no -- firstboot up plan.json
