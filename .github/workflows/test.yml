---
name: test

"on":
  pull_request:
  push:
    branches: [main]
  schedule:
    - cron: "17 4 * * 1"

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        # 3.11 gets the oldest ansible-core that the collection supports, and 3.13 the newest.
        python: ["3.11", "3.13"]
    steps:
      - uses: actions/checkout@v4
        with:
          # The upgrade tests run the first release, which they take from the history.
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - uses: mamba-org/setup-micromamba@v2
      - run: make test
      - if: github.event_name != 'pull_request'
        run: make test ARGS=long
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: logs-${{ matrix.python }}
          path: .cache/logs
          include-hidden-files: true
