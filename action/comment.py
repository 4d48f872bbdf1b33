"""Keep one comment on the pull request up to date with the gate's summary. action.yml sets the variables.

A comment is a convenience, so a refusal to post it, as on a fork's pull request, does not fail the job.
"""

import itertools
import json
import os
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

AUTHOR = "github-actions[bot]"
PAGE = 100  # comments, which is the most that GitHub lists at once


def call(method: str, path: str, body: str | None = None) -> Any:
    address = f"{os.environ['GITHUB_API_URL']}/repos/{os.environ['GITHUB_REPOSITORY']}/{path}"
    data = None if body is None else json.dumps({"body": body}).encode()
    request = Request(address, data, {"Content-Type": "application/json"}, method=method)
    request.add_unredirected_header("Authorization", f"Bearer {os.environ['TOKEN']}")
    with urlopen(request, timeout=30) as response:
        return json.load(response)


def find_comment(number: int, marker: str) -> int | None:
    """Anyone can write the marker, so the author must be the job's own account too."""
    for page in itertools.count(1):
        comments = call("GET", f"issues/{number}/comments?per_page={PAGE}&page={page}")
        for each in comments:
            if (each["user"] or {}).get("login") == AUTHOR and each["body"].startswith(marker):
                return int(each["id"])
        if len(comments) < PAGE:
            break
    return None


def keep_comment() -> None:
    pull = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())["pull_request"]
    number, head = int(pull["number"]), pull["head"]["sha"]
    if call("GET", f"pulls/{number}")["head"]["sha"] != head:
        print("The pull request has a newer commit, so the comment is left to that commit's job.")
        return
    marker = f"<!-- gradnoise: {quote(os.environ['NAME'])} -->"
    summary = Path(os.environ["FOLDER"], "summary.md").read_text("utf-8")
    run = "{GITHUB_SERVER_URL}/{GITHUB_REPOSITORY}/actions/runs/{GITHUB_RUN_ID}".format_map(os.environ)
    body = f"{marker}\n{summary}\nThis is for {head}. [The run]({run}) has the page."
    if (comment := find_comment(number, marker)) is None:
        call("POST", f"issues/{number}/comments", body)
    else:
        call("PATCH", f"issues/comments/{comment}", body)


if __name__ == "__main__":
    try:
        keep_comment()
    except OSError as error:
        is_refused = isinstance(error, HTTPError) and error.code == 403
        why = " The job needs `pull-requests: write`, which a fork's pull request never gets." * is_refused
        print(f"::notice::The verdict is in the job's summary, but not in a comment: {error}.{why}")
