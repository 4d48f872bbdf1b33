"""These simulated data are a reading in each of 600 houses, which lie in 20 counties."""

import numpy as np

COUNTIES, HOUSES = 20, 600
_random = np.random.default_rng(0)
county = _random.integers(COUNTIES, size=HOUSES)
floor = _random.integers(2, size=HOUSES).astype(float)
reading = _random.normal(_random.normal(1.5, 0.4, COUNTIES)[county] - 0.6 * floor, 0.7)
