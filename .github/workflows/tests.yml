name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: tests-${{ github.ref }}
  cancel-in-progress: true

env:
  # PyPI's build of PyTorch for Linux brings several gigabytes of CUDA with it.
  PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
  GRADNOISE_OFFLINE: "1"

jobs:
  tests:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0  # some tests measure the first release
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: |
            asv.conf.json
            constraints.txt
            pyproject.toml
      - name: Lint, a quick pass of the asv suite, the wheel and the tests
        run: bash .ci/run
