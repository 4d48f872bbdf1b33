# Each push to main is measured with asv. The results are kept on the branch asv-results, and the report goes to Pages.
name: History
on:
  push:
    branches: [main]
permissions: {}
env:
  # OWNER stands for the account that hosts your copy of gradnoise.
  GRADNOISE: gradnoise @ git+https://github.com/OWNER/gradnoise

jobs:
  # This job has no concurrency group, since GitHub would cancel a waiting run, and its commit would go unmeasured.
  measure:
    runs-on: ubuntu-latest
    permissions:
      contents: write  # for the branch of results
    steps:
      - uses: actions/checkout@v7
        with: {persist-credentials: true}
      - uses: actions/setup-python@v7
        with: {python-version: "3.12"}
      - name: Install
        # asv keeps a history for each path to Python, and the runner's own changes with every update.
        run: |
          python -m venv "$RUNNER_TEMP/env"
          "$RUNNER_TEMP/env/bin/pip" install . "$GRADNOISE"
          echo "$RUNNER_TEMP/env/bin" >> "$GITHUB_PATH"
      - name: Measure this commit
        # It also keeps one for each machine, and runners differ in their names and their hardware.
        run: |
          asv machine --yes
          asv machine --yes --machine github --os Linux --cpu various --ram various
          asv run --python=same --machine github --set-commit-hash "$GITHUB_SHA"
      - name: Add the results to their branch
        if: ${{ !cancelled() }}  # A benchmark that failed is a result too.
        env:
          GIT_INDEX_FILE: ${{ runner.temp }}/results.index
        # A commit's results are files of their own. If another run pushes first, they are laid over that run's.
        run: |
          git config user.name 'github-actions[bot]'
          git config user.email '41898282+github-actions[bot]@users.noreply.github.com'
          for attempt in $(seq 10); do
            parent=$(git fetch --quiet origin asv-results && git rev-parse FETCH_HEAD) || parent=
            git read-tree "${parent:---empty}"
            git --work-tree=.asv/results add --force --ignore-removal .
            commit=$(git commit-tree ${parent:+-p "$parent"} -m "Add the results of $GITHUB_SHA" "$(git write-tree)")
            git push --quiet origin "$commit:refs/heads/asv-results" && exit 0
            sleep $((RANDOM % (2 * attempt)))
          done
          exit 1

  # Any run of this job publishes all the results so far, so one that is cancelled while it waits loses nothing.
  publish:
    needs: measure
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    concurrency: pages
    environment: github-pages
    permissions:
      contents: read
      pages: write  # for the site
      id-token: write  # which Pages asks for
    steps:
      - uses: actions/checkout@v7
        with: {ref: main, fetch-depth: 0, persist-credentials: false}
      - uses: actions/setup-python@v7
        with: {python-version: "3.12"}
      - name: Install
        run: pip install . "$GRADNOISE"
      - name: Make the report and asv's site
        # The benchmarks are listed again, since the run that pushed last may have been of an older commit.
        run: |
          mkdir -p .asv/results .asv/site
          git archive origin/asv-results | tar -x -C .asv/results
          asv machine --yes
          asv run --python=same --bench just-discover || echo "The stored list of benchmarks is used."
          asv publish
          gradnoise report .asv/results --out .asv/index.html
          mv .asv/index.html .asv/html .asv/site
      - uses: actions/upload-pages-artifact@v5
        with: {path: .asv/site}
      - uses: actions/deploy-pages@v5
