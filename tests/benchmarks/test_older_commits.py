"""asv runs today's suite against older commits' code. The suite must measure them, or skip them."""

import json
import math
import os
import subprocess
import sys
import sysconfig

import pytest
from support import FIRST_RELEASE, ROOT, require_first_release

from gradnoise.reports.gate.commits import export

pytestmark = pytest.mark.slow

SCRIPT = """
import json
from benchmarks import facade, gradient, grid, variance
import gradnoise.reports

def skips(options):
    try:
        with facade.gradient_call(options):
            return False
    except NotImplementedError:
        return True

grid.SWEEPS = {"Variance by base": grid.SWEEPS["Variance by base"]}
tracked, timed = variance.VarianceByBase(), gradient.TimeByDimension()
cache, values = tracked.setup_cache(), [choices[0] for choices in tracked.params]
timed.setup(*[choices[0] for choices in timed.params])
timed.time_gradient()
future = [{"data": "quadratic", "new_option": 1}, {"data": "quadratic", "estimator": "new"}, {"data": "new"}]
cells = [("new-task", {"data": "quadratic"}), *(("variance", options) for options in future)]
timed_cells = [("A sweep", options) for options in future]
print(json.dumps({
    "library": gradnoise.reports.__file__,
    "variance": tracked.track_variance(cache, *values),
    "error": tracked.track_variance_se(cache, *values),
    "exact": tracked.track_exact_variance(cache, *values),
    "unknown_bound": tracked.track_bound_ratio(cache, *values, "new-bound"),
    "calls": timed.number,
    "outcomes": [facade.measure_cell(*cell)[0]["outcome"] for cell in cells],
    "in_turns": [rows[0]["outcome"] for rows in facade.measure_in_turns(timed_cells, True)],
    "skips": [skips(options) for options in future],
}))
"""


@pytest.mark.parametrize("commit", [FIRST_RELEASE, None], ids=["first release", "working tree"])
def test_the_suite_measures_what_a_commit_knows_and_skips_the_rest(commit, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    if commit:
        require_first_release()
        export(commit, tmp_path / "gradnoise")
    else:
        (tmp_path / "gradnoise").symlink_to(ROOT)
    # Without `site`, the editable install cannot supply a module that the commit lacks.
    paths = os.pathsep.join([str(tmp_path), sysconfig.get_path("purelib"), str(ROOT)])
    environment = os.environ | {"PYTHONPATH": paths, "GRADNOISE_QUICK": "1"}
    done = subprocess.run([sys.executable, "-S", "-P", "-c", SCRIPT], env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    found = json.loads(done.stdout)
    assert found["library"].startswith(str(tmp_path))
    assert abs(found["variance"] - found["exact"]) < 4 * found["error"]
    assert math.isnan(found["unknown_bound"])
    assert found["calls"] >= 1
    assert found["in_turns"] == ["skipped"] * 3
    assert (found["outcomes"], found["skips"]) == (["skipped"] * 4, [True] * 3)
