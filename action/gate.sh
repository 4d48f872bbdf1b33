#!/usr/bin/env bash
# Find the base, run `gradnoise compare`, and write the job's summary. action.yml sets the variables.
set -euo pipefail

folder=$(mktemp -d "$RUNNER_TEMP/gradnoise.XXXXXX")
echo "folder=$folder" >> "$GITHUB_OUTPUT"
summary=$folder/summary.md
trap '[ -s "$summary" ] || no_verdict "The log of the job has the reason."; tee -a "$GITHUB_STEP_SUMMARY" < "$summary"' EXIT

no_verdict() { echo "**The gradnoise gate could not judge this change.** $1" > "$summary"; }
refuse() { no_verdict "$1"; exit 2; }

case $GITHUB_EVENT_NAME in pull_request_target | workflow_run)
  refuse "It runs the code that it measures, so it must not have this event's privileges. Use the event \`pull_request\`."
esac

# A shallow checkout hides the parents from rev-parse, but the commit still names them.
parent=$(git cat-file commit HEAD | sed -n '2s/^parent //p')
if [ -n "$BASE" ]; then
  base=$BASE
elif [ "$GITHUB_EVENT_NAME" = pull_request ] && [ "$(git rev-parse HEAD)" = "$GITHUB_SHA" ]; then
  base=$parent  # HEAD is GitHub's trial merge, whose first parent may be newer than the event's base.
elif [[ $EVENT_BASE =~ [^0] ]]; then
  base=$EVENT_BASE
else
  base=$parent
fi
[ -n "$base" ] || refuse "This is the first commit, so there is none to compare it with."

if ! git rev-parse --quiet --verify --end-of-options "$base^{commit}" > /dev/null; then
  git fetch --quiet --no-tags --depth=1 --end-of-options origin "$base" \
    || refuse "The base is not in the checkout, and cannot be fetched. Give \`actions/checkout\` the input \`fetch-depth: 0\`."
  base=$(git rev-parse 'FETCH_HEAD^{commit}')
fi

"$PYTHON" -P -c 'from gradnoise.reports.cli import main; main()' compare --measure ${STUDY:+"--study=$STUDY"} \
  --format markdown --out "$folder/report.html" -- "$base" "$(git rev-parse HEAD)" > "$summary"
