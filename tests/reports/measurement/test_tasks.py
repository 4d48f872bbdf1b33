import pytest

from gradnoise.reports import run
from gradnoise.reports.measurement.tasks import execute
from gradnoise.reports.options.config import Config
from gradnoise.reports.results.cells import Cell

CHECKED = ["output_variance", "output_bias_z"]


@pytest.mark.parametrize(
    ("task", "metrics"),
    [
        ("time", ["step_seconds", "gradient_seconds", "first_step_seconds", *CHECKED]),
        ("loop", ["step_seconds", *CHECKED]),
        ("throughput", ["draw_seconds"]),
    ],
)
def test_cost_tasks_measure_something(task, metrics):
    *rows, load = execute(Cell(task, Config("quadratic", dim=300, backend="numpy", draws=256)))
    assert [row["metric"] for row in rows] == metrics and load["metric"] == "other_load"
    assert all(row["value"] > 0 and row["d"] == 300 for row in rows)


@pytest.mark.slow
def test_each_sample_of_a_cold_start_has_a_process_that_has_not_imported_its_framework(tmp_path):
    (tmp_path / "rule.py").write_text(
        "import os, sys\nfrom gradnoise.estimators.rules.reparam import terms\n"
        f"print(os.getpid(), 'jax' in sys.modules, file=open({str(tmp_path / 'log')!r}, 'a'))\n"
    )
    cold = {"measure": "first-gradient", "backend": "jax", "estimator": f"{tmp_path}/rule.py:terms"}
    study = {"data": "quadratic", "dim": 300, "sweep": [cold, {"measure": "memory"}]}
    rows = run(study, quick=True).table.set_index("metric")
    assert rows.value["memory_bytes"] > 0 and rows.backend["memory_bytes"] == "numpy"
    assert len(rows.samples["import_seconds"]) == len(rows.samples["compile_seconds"]) == 3
    processes, had_jax = zip(*map(str.split, (tmp_path / "log").read_text().splitlines()), strict=True)
    assert len(set(processes)) >= 3 and set(had_jax) == {"False"}
