import pytest

from gradnoise.reports.measurement.tasks import execute
from gradnoise.reports.options.config import Config
from gradnoise.reports.results.cells import Cell


@pytest.mark.parametrize(
    ("task", "metrics"),
    [
        ("time", ["step_seconds", "gradient_seconds", "output_variance", "output_bias_z"]),
        ("loop", ["step_seconds", "output_variance", "output_bias_z"]),
        ("throughput", ["draw_seconds"]),
        ("first-gradient", ["import_seconds", "compile_seconds"]),
        ("memory", ["memory_bytes"]),
    ],
)
def test_cost_tasks_measure_something(task, metrics):
    rows = execute(Cell(task, Config("quadratic", dim=300, backend="numpy", draws=256)))
    assert [row["metric"] for row in rows] == metrics
    assert all(row["value"] > 0 and row["d"] == 300 for row in rows)
