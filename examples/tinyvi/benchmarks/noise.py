from pathlib import Path

from gradnoise.reports import asv_benchmarks


@asv_benchmarks(Path(__file__).with_name("study.toml"))
class Gradient:
    """The variance, bias, bounds and time of tinyvi's gradient."""
