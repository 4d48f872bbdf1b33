name: Regression gate

on:
  pull_request:

permissions:
  contents: read

concurrency:
  group: gate-${{ github.ref }}
  cancel-in-progress: true

env:
  # PyPI's build of PyTorch for Linux brings several gigabytes of CUDA with it.
  PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
  GRADNOISE_OFFLINE: "1"

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 2
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: |
            asv.conf.json
            constraints.txt
            pyproject.toml
      - run: make install
      - uses: ./  # zizmor: ignore[self-repository] actionlint does not yet know the newer spelling
        with:
          python: .venv/bin/python
