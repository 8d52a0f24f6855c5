# Runs a project's own tests with an emulated EFA device, on a stock runner.
name: efa
on: [push, pull_request]

jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/checkout@v4
        with:
          repository: ${{ vars.FABCHECK_REPOSITORY }}
          path: .fabcheck
      - run: make -C .fabcheck install
      - run: fabcheck lab exec --protocols -- make check
