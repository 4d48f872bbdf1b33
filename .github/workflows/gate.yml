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
      # HEAD is the pull request merged into its base, and HEAD^1 is that base.
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: |
            asv.conf.json
            constraints.txt
            pyproject.toml
      - run: make install
      - name: Measure both commits, side by side
        # Naming the shell turns pipefail on, so that the gate's exit status survives tee.
        shell: bash
        run: .venv/bin/gradnoise compare --measure 'HEAD^1' HEAD --format markdown | tee -a "$GITHUB_STEP_SUMMARY"
