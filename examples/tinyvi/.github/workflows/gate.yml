name: Regression gate
on: pull_request
permissions: {}
jobs:
  gate:
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write  # for the comment
    steps:
      - uses: actions/checkout@v7
        with: {fetch-depth: 2, persist-credentials: false}
      - uses: actions/setup-python@v7
        with: {python-version: "3.12"}
      - run: pip install .
      # OWNER stands for the account that hosts your copy of gradnoise.
      - uses: OWNER/gradnoise@main
        with: {study: benchmarks/study.toml, comment: true}
