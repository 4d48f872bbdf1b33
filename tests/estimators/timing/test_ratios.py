"""Ratios across processes: their intervals, and the verdicts that rest on them."""

import numpy as np
import pytest
from scipy import stats

from gradnoise.estimators.timing.ratios import Ratio, across_processes, paired_ratio


def test_the_interval_is_students_on_the_log_ratios():
    above, below = np.array([2.0, 4.4, 1.9, 6.3]), np.array([1.0, 2.0, 1.0, 3.0])
    expected = stats.ttest_rel(np.log(above), np.log(below)).confidence_interval(0.95)
    ratio = paired_ratio(above, below)
    assert (ratio.low, ratio.high) == pytest.approx(np.exp(expected))
    assert ratio.value == pytest.approx(across_processes(above).value / across_processes(below).value)


def test_a_slow_process_slows_both_sides_and_does_not_widen_the_interval():
    speeds = np.array([1, 5, 1, 3])
    assert paired_ratio(2 * speeds, speeds) == pytest.approx((2, 2, 2))


@pytest.mark.parametrize(
    ("ratio", "verdict"),
    [
        (Ratio(4.0, 1.1, 14.5), "is_slower"),  # however noisy the slower side was
        (Ratio(1.05, 1.01, 1.09), "is_same"),
        (Ratio(1.0, 1.0, 1.0), "is_same"),
        (Ratio(1.05, 0.8, 1.4), None),
        (Ratio(1.1, 1.02, 1.19), None),
        (Ratio(4.0, 0.9, 18.0), None),  # and never a tie
    ],
)
def test_a_ratio_has_at_most_one_verdict(ratio, verdict):
    assert [name for name in ("is_slower", "is_same") if getattr(ratio, name)] == [verdict] * bool(verdict)
    assert ratio.is_settled == bool(verdict)
