#!/usr/bin/env bash
# Measure a study, default or full, in this environment, and write out/report.html. `make report` runs this.
set -euo pipefail
study=$1
PATH=$PWD/.venv/bin:$PATH

differs_from() {
  python -c 'import sys; from gradnoise.reports.gate.commits import uncommitted_files as f; sys.exit(not f(sys.argv[1]))' "$1"
}

if ! commit=$(git rev-parse --verify --quiet HEAD) || differs_from "$commit"; then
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

if [ "$study" = default ] && grep -qs '"costs\.' .asv/results/*/"${commit:0:8}"-existing-*.json; then
  echo "This commit has the full study's results, which the default study would partly replace, so they are kept. To measure again, run make report-full." >&2
else
  # asv exits with 2 if a benchmark failed. The report is still made, and lists the failure.
  GRADNOISE_STUDY=$study asv run --python=same --set-commit-hash "$commit" --bench "${BENCHMARKS:-.}" || failed=$?
fi
# asv's site shows only the benchmarks that were listed last, and earlier commits may have had them all.
GRADNOISE_STUDY=full asv run --python=same --bench just-discover
asv publish
gradnoise report .asv/results --out out/report.html
if differs_from "$commit"; then
  echo "The files were edited during the run, so the report leaves out whatever was measured after that." >&2
  exit 2
fi
exit "${failed:-0}"
