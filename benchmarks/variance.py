"""These benchmarks track the variance, with its standard error, its test for bias and its bounds."""

from gradnoise.reports.studies.study import Sweep

from . import SUITE


def _omitted(sweep: Sweep) -> list[str]:
    """Name what no cell of the sweep has, since asv would start a process for each."""
    if sweep.name == "Real posteriors":  # They have no bounds and no exact gradient.
        return [
            "bound",
            "bound_ratio",
            "bound_is_proved",
            "rounding",
            "exact_variance",
            "bias_z",
            "no_bias_test",
        ]
    return [] if "diagonal" in sweep.axes.get("family", ()) else ["mean-field"]


globals().update(SUITE.tracked_classes(__name__, ["variance"], _omitted))
