"""The action and tinyvi's workflows, run step by step on a scratch repository."""

import json
import os
import shutil
import site
import sys
import tempfile
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml
from support import ROOT
from workflows import BOT, comment_api, git, run_steps

from gradnoise.reports import load_results

pytestmark = pytest.mark.slow

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
INSTALL, *STEPS = ACTION["runs"]["steps"]
WORKFLOWS = {
    path.stem: yaml.safe_load(path.read_text())
    for path in (ROOT / "examples/tinyvi/.github/workflows").iterdir()
}
LIBRARY = "src/tinyvi/__init__.py"


@pytest.fixture
def origin(tmp_path):
    """It has tinyvi with a smaller study."""
    origin = shutil.copytree(ROOT / "examples/tinyvi", tmp_path / "origin")
    git("init", "--quiet", "--initial-branch=main", cwd=origin)
    git("config", "uploadpack.allowAnySHA1InWant", "true", cwd=origin)
    change(origin, "benchmarks/study.toml", ', "reparam", "stl"]', ']\nmeasure = "variance"\ndraws = 512')
    return origin


@pytest.fixture
def api():
    with comment_api() as server:
        yield server


def change(repository, file, old, new):
    text = (repository / file).read_text()
    assert old in text
    (repository / file).write_text(text.replace(old, new))
    git("add", "--all", cwd=repository)
    git("commit", "--quiet", "--message=$(touch owned)", cwd=repository)
    return git("rev-parse", "HEAD", cwd=repository)


def open_pull_request(origin, *changes):
    """Leave GitHub's trial merge on the branch `merge`, and return the event's pull request."""
    git("checkout", "--quiet", "-B", "topic", "main", cwd=origin)
    head = [change(origin, LIBRARY, *each) for each in changes][-1]
    git("checkout", "--quiet", "-B", "merge", "main", cwd=origin)
    git("merge", "--quiet", "--no-ff", "--no-edit", "topic", cwd=origin)
    return {"number": 7, "head": {"sha": head}, "base": {"sha": git("rev-parse", "main", cwd=origin)}}


def run_action(origin, api, pull, event="pull_request", ref="merge", steps=STEPS, variables=(), **inputs):
    """Run it as tinyvi's workflow does, but in a checkout of one commit, which is GitHub's default."""
    temp = Path(tempfile.mkdtemp(dir=origin.parent))
    git("clone", "--quiet", "--depth=1", f"--branch={ref}", origin.as_uri(), "work", cwd=temp)
    (temp / "event.json").write_text(json.dumps({"pull_request": pull}))
    given = WORKFLOWS["gate"]["jobs"]["gate"]["steps"][-1]["with"] | {"python": sys.executable} | inputs
    assert given.keys() <= ACTION["inputs"].keys()
    given = {name: each["default"] for name, each in ACTION["inputs"].items()} | given
    context = {f"inputs.{name}": "true" if x is True else x for name, x in given.items()} | {
        "github.event_name": event,
        "github.token": "token",
        "github.event.pull_request.base.sha": pull["base"]["sha"],
        "github.event.repository.default_branch": "main",
        "runner.temp": str(temp),
    }
    api.head = api.head or pull["head"]["sha"]
    variables = {
        "GITHUB_ACTION_PATH": str(ROOT),
        "GITHUB_API_URL": f"http://127.0.0.1:{api.server_port}",
        "GITHUB_EVENT_NAME": event,
        "GITHUB_EVENT_PATH": str(temp / "event.json"),
        "GITHUB_REPOSITORY": "some/project",
        "GITHUB_RUN_ID": "1",
        "GITHUB_SERVER_URL": "https://example.org",
        "GITHUB_SHA": git("rev-parse", "merge", cwd=origin),
        "GITHUB_STEP_SUMMARY": str(temp / "summary"),
        "RUNNER_TEMP": str(temp),
        "no_proxy": "127.0.0.1",
        **dict(variables),
    }
    (temp / "summary").touch()
    status, log, called = run_steps(steps, temp / "work", context, variables)
    api.head = ""
    assert not [*temp.rglob("owned")]
    return status, (temp / "summary").read_text(), log, called


def test_it_passes_a_harmless_commit_and_fails_half_the_particles_in_one_comment(origin, api):
    others = [{"user": {"login": "someone"}, "body": "<!-- gradnoise: gradnoise -->"}] * 100
    api.comments += [*others, {"user": BOT, "body": "Another action wrote this."}]
    status, summary, log, called = run_action(origin, api, open_pull_request(origin, ("very small", "tiny")))
    assert status == 0 and summary.startswith("**The gradnoise gate passed:**"), log
    assert "The gate passed" in Path(called["actions/upload-artifact"]["path"], "report.html").read_text()
    assert len(api.comments) == 102 and summary in api.comments[-1]["body"]

    pull = open_pull_request(origin, ("PARTICLES = 4", "PARTICLES = 2"), ("very small", "tiny"))
    status, summary, _, called = run_action(origin, api, pull)
    assert (
        status == 1
        and summary.startswith("**The gradnoise gate failed:**")
        and "times the old variance" in summary
    )
    assert "The gate failed" in Path(called["actions/upload-artifact"]["path"], "report.html").read_text()
    assert len(api.comments) == 102 and summary in api.comments[-1]["body"]
    assert [each["body"] for each in api.comments[99:101]] == [
        others[0]["body"],
        "Another action wrote this.",
    ]


def test_a_checkout_of_the_head_is_compared_with_the_base_and_a_fork_needs_no_comment(origin, api):
    api.read_only = True
    pull = open_pull_request(origin, ("PARTICLES = 4", "PARTICLES = 2"), ("very small", "tiny"))
    status, summary, log, _ = run_action(origin, api, pull, ref="topic")
    assert (status, api.comments) == (1, []) and f"from {pull['base']['sha'][:8]} to" in summary
    assert "::notice::" in log and "fork" in log


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"study": "$(touch owned).toml"}, "owned"),
        ({"base": "--upload-pack=touch owned"}, "cannot be fetched"),
        ({"base": "merge"}, "the same commit"),
        ({"event": "issue_comment"}, "Use the event `pull_request`"),
        ({"event": "pull_request_target"}, "Use the event `pull_request`"),
    ],
)
def test_with_no_verdict_it_fails_and_the_summary_says_why(origin, api, options, cause):
    status, summary, *_ = run_action(
        origin, api, open_pull_request(origin, ("very small", "tiny")), **options
    )
    assert status == 2 and summary.startswith("**The gradnoise gate could not judge") and cause in summary
    assert len(api.comments) == ("event" not in options)


def test_a_branchs_first_push_is_compared_with_the_default_branch(origin, api):
    pull = open_pull_request(origin, ("PARTICLES = 4", "PARTICLES = 2"), ("very small", "tiny"))
    status, summary, *_ = run_action(origin, api, pull | {"base": {"sha": "0" * 40}}, "push", "topic")
    assert status == 1 and f"from {pull['base']['sha'][:8]} to" in summary


def test_a_late_job_leaves_the_comment_to_the_newer_commit(origin, api):
    api.head = "0" * 40
    _, _, log, _ = run_action(origin, api, open_pull_request(origin, ("very small", "tiny")), base="absent")
    assert api.comments == [] and "has a newer commit" in log


def test_it_installs_the_copy_of_gradnoise_that_it_came_with(origin, api, tmp_path):
    """The dependencies are borrowed from this environment, so that nothing is downloaded."""
    copy = tmp_path / "copy"
    for name in ("datasets", "estimators", "reports"):
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    venv.create(tmp_path / "env", symlinks=True)
    offline = {"PIP_NO_INDEX": "1", "PIP_NO_BUILD_ISOLATION": "0", "PYTHONPATH": site.getsitepackages()[0]}
    status, _, log, _ = run_action(
        origin,
        api,
        open_pull_request(origin, ("very small", "tiny")),
        steps=[INSTALL],
        variables=offline | {"GITHUB_ACTION_PATH": str(copy)},
        python=str(tmp_path / "env/bin/python"),
    )
    assert status == 0 and [*(tmp_path / "env").rglob("gradnoise/reports/gate/verdict.py")], log


def test_two_runs_of_the_history_at_once_keep_both_results_and_publish_them(origin, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_AUTHOR_DATE", "2001-01-01T00:00:00Z")  # The second commit was rebased.
    commits = [
        git("rev-parse", "HEAD", cwd=origin),
        change(origin, LIBRARY, "PARTICLES = 4", "PARTICLES = 2"),
    ]

    def run_job(job, commit, hook=""):
        work, temp = tmp_path / f"{job}-{commit}", Path(tempfile.mkdtemp(dir=tmp_path))
        git("clone", "--quiet", origin.as_uri(), work, cwd=tmp_path)
        git("checkout", "--quiet", "-B", "main", commit, cwd=work)
        shutil.copytree(work / "src", work / "build/lib")  # as `pip install .` leaves it
        (work / ".git/hooks/pre-push").write_text(f"#!/bin/sh\n{hook}\n")
        (work / ".git/hooks/pre-push").chmod(0o755)
        variables = {
            "GITHUB_SHA": commit,
            "HOME": str(temp),
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "ASV_PYTHONPATH": str(work / "src"),
        }
        steps = [step for step in WORKFLOWS["history"]["jobs"][job]["steps"] if step.get("name") != "Install"]
        status, log, called = run_steps(steps, work, {"runner.temp": str(temp)}, variables)
        assert status == 0, log
        return work, log, called

    # Neither pushes until both are ready to, so one must find that the other has been first.
    wait = f"touch {tmp_path}/ready-$$; for i in $(seq 600); do [ $(ls {tmp_path}/ready-* | wc -l) -gt 1 ] && break; sleep 0.2; done"  # noqa: E501
    with ThreadPoolExecutor() as pool:
        logs = [log for _, log, _ in pool.map(lambda commit: run_job("measure", commit, wait), commits)]
    assert any("rejected" in log for log in logs)

    work, _, called = run_job("publish", commits[1])
    table = load_results(work / ".asv/results").table.query("metric == 'variance'")
    assert {*table.commit} == {*commits} and {*table.machine} == {"github"} and table.se.notna().all()
    pages = work / called["actions/upload-pages-artifact"]["path"]
    assert 'href="html/index.html"' in (page := (pages / "index.html").read_text())
    assert f"There is a regression at commit {commits[1][:8]}." in page
    assert (pages / "html/index.html").exists()
