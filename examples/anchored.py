"""A new estimator: sticking the landing, with the gradient at m as a control variate for the scale.

gradnoise measure breast-cancer --estimator examples/anchored.py:anchored
"""

from gradnoise.estimators import Draws, Estimator, Terms


def terms(draws: Draws) -> Terms:
    """Every array is (estimates, particles, d), in whichever framework is running."""
    g = draws.gradient(draws.z) - draws.score
    # The scale's gradient is the mean of outer·uᵀ. Since E u = 0, a constant can be taken from outer.
    return Terms(m=g, outer=g - draws.gradient(draws.location))


anchored = Estimator("anchored", terms, needs=("entropy", "score"))
