# Copy to .github/workflows/ in a repository that has cluster.yaml, and talos-firstboot in its package.json. List
# cluster.lock.json in .gitignore: the store has what was applied, so a pull request edits only the sources.
#
# A pull request can rewrite this file, so it must have nothing to reach for. The secrets below are those of the
# environments cluster-plan and cluster, never of the repository, and both take deployments from main alone. BAO_TOKEN
# has the policy from `firstboot store policy operator`. Add each variable that the file reads from env.
name: cluster

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

# One merge at a time, so that none is planned while another is applied.
concurrency: cluster-${{ github.ref }}

jobs:
  # All that runs for a pull request. It has no login, no key, and no runner that reaches the store or Temporal.
  review:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    steps:
      # HEAD is the pull request merged into its base, which is then the first parent.
      - uses: actions/checkout@v4
        with: { fetch-depth: 2 }
      - run: npm ci
      # Exit code 2 stands for changes or for problems, and only problems fail the job.
      - run: npx --no -- firstboot diff --base HEAD^ --markdown >> "$GITHUB_STEP_SUMMARY" || test $? -eq 2
      - run: |
          npx --no -- firstboot diff --base HEAD^ --json > review.json || test $? -eq 2
          jq -e '.problems == []' review.json

  plan:
    if: github.event_name == 'push'
    runs-on: self-hosted
    environment: cluster-plan
    outputs:
      changes: ${{ steps.plan.outputs.changes }}
    steps:
      - uses: actions/checkout@v4
      - run: npm ci
      # Only a plan without problems is saved.
      - id: plan
        run: |
          npx --no -- firstboot plan --diff --markdown --out plan.json >> "$GITHUB_STEP_SUMMARY" ||
            { test $? -eq 2 && test -f plan.json && echo changes=true >> "$GITHUB_OUTPUT"; }
        env:
          TEMPORAL_ADDRESS: ${{ vars.TEMPORAL_ADDRESS }}
          BAO_ADDR: ${{ vars.BAO_ADDR }}
          BAO_TOKEN: ${{ secrets.BAO_TOKEN }}
          SOPS_AGE_KEY: ${{ secrets.SOPS_AGE_KEY }}
      - uses: actions/upload-artifact@v4
        with: { name: plan, path: plan.json, if-no-files-found: error }

  apply:
    needs: plan
    if: github.event_name == 'push' && needs.plan.outputs.changes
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
          SOPS_AGE_KEY: ${{ secrets.SOPS_AGE_KEY }}
