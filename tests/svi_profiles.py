"""What the tests of NumPyro's and Pyro's SVI share."""

from gradnoise.reports.measurement.measuring import measure_config
from gradnoise.reports.options.config import Config


def profile_with(usual_draws):
    """Return a function that measures a target's variance alone, by default with so many draws."""

    def profile(target, draws=usual_draws, **options):
        return measure_config(Config(target, draws=draws, **options), in_full=False)

    return profile


def close(estimate, truth):
    return abs(estimate[0] - truth) <= 4 * estimate[1] + 1e-4
