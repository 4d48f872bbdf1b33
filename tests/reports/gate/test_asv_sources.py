"""How the gate finds asv's results, and keeps their environments apart."""

import json
import math

import pytest
from planting import git, scratch_repository

from gradnoise.datasets import InputError
from gradnoise.reports import compare


def asv_file(folder, commit, variances, errors, name="", **environment):
    version = json.dumps(["gradnoise", 1, "variance", "Sweep", ["data", "dim"], 0])
    params = [["'quadratic'"], ["2", "3"]]
    content = {
        "commit_hash": commit,
        "date": 0,
        "python": "3.11",
        "params": {"machine": "example"},
        "requirements": {},
        "result_columns": ["result", "params", "version"],
        "results": {
            "variance.Sweep.track_variance": [variances, params, version],
            "variance.Sweep.track_variance_se": [errors, params, version],
        },
        **environment,
    }
    path = folder / "example" / f"{commit[:8]}{name}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
    return path


def test_asv_results_are_found_by_file_by_hash_and_by_name(tmp_path_factory, tmp_path, monkeypatch):
    monkeypatch.chdir(repository := scratch_repository(tmp_path_factory.mktemp("repository")))
    old = asv_file(tmp_path, git(repository, "rev-parse", "base"), [100, 100], [1, 1])
    new = asv_file(tmp_path, "abcd" * 10, [130, math.nan], [1, math.nan])
    for result in (compare(old, new), compare("base", "abcdabcd", asv_results=tmp_path)):
        assert [finding.kind for finding in result.regressions] == ["vanished", "variance"]
    with pytest.raises(InputError, match="no results for base"):
        compare("base", new)
    asv_file(tmp_path, "abcd" + "0" * 36, [100, 100], [1, 1])
    with pytest.raises(InputError, match="Several commits"):
        compare("base", "abcd", asv_results=tmp_path)


@pytest.mark.parametrize(
    "environments",
    [
        [{"env_vars": {"MODE": "a"}}, {"env_vars": {"MODE": "b"}}],
        [{"requirements": {"mine": "1"}}, {"requirements": {"mine": "2"}}],
        [{"requirements": {"mine": ""}}, {}],
        [{"env_name": "conda-py3.11"}, {"env_name": "virtualenv-py3.11"}],
    ],
)
@pytest.mark.parametrize("risen", [0, 1])
def test_two_environments_never_merge(environments, risen, tmp_path):
    for place, environment in enumerate(environments):
        asv_file(tmp_path, "aaaa" * 10, [100, 100], [1, 1], place, **environment)
        asv_file(tmp_path, "bbbb" * 10, [400 if place == risen else 100, 100], [1, 1], place, **environment)
    result = compare("aaaa", "bbbb", asv_results=tmp_path)
    assert (result.cells, [finding.ratio for finding in result.regressions]) == (4, [pytest.approx(4)])


def test_several_environments_with_none_in_common_are_not_paired_by_chance(tmp_path):
    for commit, mode in ("aa", "ab", "bc"):
        asv_file(tmp_path, commit * 40, [100, 100], [1, 1], mode, env_vars={"MODE": mode})
    with pytest.raises(InputError, match="not clear which to compare"):
        compare("aaaa", "bbbb", asv_results=tmp_path)


def test_an_environment_that_was_replaced_is_compared_and_one_that_was_dropped_is_named(tmp_path):
    for commit, mode, value in zip("aabbc", "xyxzx", [100, 100, 100, 400, 100], strict=True):
        asv_file(tmp_path, commit * 40, [value, 100], [1, 1], mode, env_vars={"MODE": mode})
    assert "MODE=z" in compare("aaaa", "bbbb", asv_results=tmp_path).regressions[0].cell
    assert "MODE=y" in compare("aaaa", "cccc", asv_results=tmp_path).notes[0]


@pytest.mark.parametrize("name", ["asv.conf.json", "asv.conf.jsonc"])
def test_asvs_configuration_is_read_by_asvs_rules(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for commit in "ab":
        asv_file(tmp_path / "results", commit * 40, [100, 100], [1, 1])
    (tmp_path / name).write_text('{"version": 1, // the folder is the default\n "repo": ".",}')
    assert compare("aaaa", "bbbb").cells == 2
    (tmp_path / name).write_text("{")
    with pytest.raises(InputError, match="configuration cannot be read"):
        compare("aaaa", "bbbb")
