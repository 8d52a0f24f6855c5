# Copy to .github/workflows/. The runner is a Slurm login node with fabcheck on its PATH,
# and matrix.yaml is at the root of the repository.
name: compatibility

on:
  workflow_dispatch:
  schedule:
    - cron: "17 2 * * *"

permissions:
  contents: read

jobs:
  plan:
    runs-on: [self-hosted, linux]
    outputs:
      matrix: ${{ steps.plan.outputs.matrix }}
    steps:
      - uses: actions/checkout@v4
      - id: plan
        run: |
          matrix=$(fabcheck matrix --github-matrix)
          echo "matrix=$matrix" >> "$GITHUB_OUTPUT"

  shard:
    name: ${{ matrix.instance_type }} (${{ matrix.shard }})
    needs: plan
    runs-on: [self-hosted, linux]
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    steps:
      - uses: actions/checkout@v4
      # Status 4, a shard whose cases were all skipped, is for the merge to judge.
      - run: fabcheck matrix --slurm --quiet --retries 1 --shard "$SHARD" --out "shards/$NUMBER" || [ $? -eq 4 ]
        env:
          SHARD: ${{ matrix.shard }}
          NUMBER: ${{ matrix.number }}
      - uses: actions/upload-artifact@v4
        if: ${{ always() }}
        with:
          name: shard-${{ matrix.number }}
          path: shards
          overwrite: true

  # The job to require: it fails if a case failed or a shard's cases are missing. It runs even
  # after a failed plan, because GitHub counts a skipped job as a success.
  verdict:
    needs: shard
    if: ${{ always() }}
    runs-on: [self-hosted, linux]
    steps:
      # This also clears the workspace of earlier shards.
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
          path: shards
          merge-multiple: true
      - run: |
          fabcheck merge shards/* --out result/run --junit result/junit.xml \
            --html result/report.html --markdown "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ always() }}
        with:
          name: result
          path: result
          overwrite: true
