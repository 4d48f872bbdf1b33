#!/usr/bin/env bash
# Measure a study, default or full, in this environment, and write out/report.html. `make report` runs this.
set -euo pipefail
study=$1
PATH=$PWD/.venv/bin:$PATH

if ! commit=$(git rev-parse --verify --quiet HEAD) ||
  [ -n "$(git status --porcelain --untracked-files=no; git status --porcelain datasets estimators reports)" ]; then
  echo "These files are not those of a commit, so their numbers go to out/working-tree and not into asv's history." >&2
  gradnoise run "$study" --out out/working-tree || failed=$?
  gradnoise report out/working-tree --out out/report.html
  exit "${failed:-0}"
fi

# asv hides what a benchmark prints, so the progress comes through a file.
GRADNOISE_PROGRESS=$(mktemp)
export GRADNOISE_PROGRESS
tail -f "$GRADNOISE_PROGRESS" >&2 &
trap 'kill $!; rm -f "$GRADNOISE_PROGRESS"' EXIT

# asv exits with 2 if a benchmark failed. The report is still made, and lists the failure.
GRADNOISE_STUDY=$study asv run --python=same --set-commit-hash "$commit" --bench "${BENCHMARKS:-.}" || failed=$?
# asv's site shows only the benchmarks that were listed last, and earlier commits may have had them all.
GRADNOISE_STUDY=full asv run --python=same --bench just-discover
asv publish
gradnoise report .asv/results --out out/report.html
exit "${failed:-0}"
