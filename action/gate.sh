#!/usr/bin/env bash
# Find the base, run `gradnoise compare`, and write the job's summary. action.yml sets the variables.
set -euo pipefail

folder=$(mktemp -d "$RUNNER_TEMP/gradnoise.XXXXXX")
echo "folder=$folder" >> "$GITHUB_OUTPUT"
summary=$folder/summary.md
trap '[ -s "$summary" ] || no_verdict "The log of the job has the reason."; tee -a "$GITHUB_STEP_SUMMARY" < "$summary"' EXIT

no_verdict() { echo "**The gradnoise gate could not judge this change.** $1" > "$summary"; }
refuse() { no_verdict "$1"; exit 2; }

case $GITHUB_EVENT_NAME in
  pull_request | push | merge_group | workflow_dispatch | schedule) ;;
  *) refuse "It runs the code that it measures, which is not safe on every event. Use the event \`pull_request\`." ;;
esac

commit_of() { git rev-parse --quiet --verify --end-of-options "$1^{commit}"; }
fetched() {
  local depth=
  [ "$(git rev-parse --is-shallow-repository)" = false ] || depth=--depth=1
  git fetch --quiet --no-tags $depth --end-of-options origin "$1" && commit_of FETCH_HEAD
}
find_commit() { commit_of "$1" || commit_of "origin/$1" || fetched "$1"; }

head=$(commit_of HEAD)
# A shallow checkout hides the parents from rev-parse, but the commit still names them.
parent=$(git cat-file commit HEAD | sed -n '2s/^parent //p')
if [ -n "$BASE" ]; then
  name=$BASE
elif [ "$GITHUB_EVENT_NAME" = pull_request ] && [ "$head" = "$GITHUB_SHA" ]; then
  name=$parent  # HEAD is GitHub's trial merge, whose first parent may be newer than the event's base.
elif [[ $EVENT_BASE =~ ^0+$ ]]; then
  name=$DEFAULT_BRANCH  # This is a branch's first push.
else
  name=${EVENT_BASE:-$parent}
fi
[ -n "$name" ] || refuse "This is the first commit, so there is none to compare it with."
base=$(find_commit "$name") \
  || refuse "The base is not in the checkout, and cannot be fetched. Check its name, or give \`actions/checkout\` the input \`fetch-depth: 0\`."
[ "$base" != "$head" ] || refuse "The base and the head are the same commit."

"$PYTHON" -P -c 'from gradnoise.reports.cli import main; main()' compare --measure ${STUDY:+"--study=$STUDY"} \
  --format markdown --out "$folder/report.html" -- "$base" "$head" > "$summary"
