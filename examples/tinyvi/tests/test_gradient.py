from pathlib import Path

from gradnoise.reports import assert_estimator

PROBLEM = Path(__file__).parents[1] / "benchmarks/problem.py"


def test_the_gradient_is_unbiased_and_no_noisier_than_reparam():
    assert_estimator(f"{PROBLEM}:ours", f"{PROBLEM}:model", family="diagonal", particles=4)
