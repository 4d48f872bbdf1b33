"""Two NumPyro models as a user would write them, for the `peers` study."""

import numpy as np
import numpyro
import numpyro.distributions as dist

from gradnoise.estimators import from_numpyro


def eight_schools(errors: np.ndarray, effects: np.ndarray) -> None:
    """Rubin (1981), in the non-centred form."""
    mean = numpyro.sample("mean", dist.Normal(0, 5))
    spread = numpyro.sample("spread", dist.HalfCauchy(5))
    with numpyro.plate("schools", len(errors)):
        offset = numpyro.sample("offset", dist.Normal(0, 1))
        numpyro.sample("effect", dist.Normal(mean + spread * offset, errors), obs=effects)


def varying_intercepts(group: np.ndarray, x: np.ndarray, y: np.ndarray) -> None:
    mean = numpyro.sample("mean", dist.Normal(0, 5))
    spread, noise = (numpyro.sample(name, dist.HalfNormal(1)) for name in ("spread", "noise"))
    slope = numpyro.sample("slope", dist.Normal(0, 5))
    with numpyro.plate("groups", int(group.max()) + 1):
        intercept = numpyro.sample("intercept", dist.Normal(mean, spread))
    with numpyro.plate("rows", len(y)):
        numpyro.sample("y", dist.Normal(intercept[group] + slope * x, noise), obs=y)


def _grouped_rows(rows: int, groups: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    group, x = np.arange(rows) % groups, random.normal(size=rows)
    return group, x, random.normal(size=groups)[group] + 0.5 * x + random.normal(size=rows)


small = from_numpyro(
    eight_schools, (np.array([15.0, 10, 16, 11, 9, 11, 10, 18]), np.array([28.0, 8, -3, 7, -1, 1, 18, 12]))
)
hierarchical = from_numpyro(varying_intercepts, _grouped_rows(1000, 100))
