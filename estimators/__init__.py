"""The mathematics, with no files and no printing. These names are for writing your own model or estimator."""

from .models.adapters import (
    from_array_api,
    from_jax,
    from_numpy,
    from_numpyro,
    from_pymc,
    from_pyro,
    from_stan,
    from_svi,
    from_torch,
)
from .models.adapters.records import Constants, Rows
from .models.model import Model
from .models.quadratic import Quadratic
from .rules.rule import Draws, Estimator, Terms
from .sources.finished import from_gradient

__all__ = [
    "Constants",
    "Draws",
    "Estimator",
    "Model",
    "Quadratic",
    "Rows",
    "Terms",
    "from_array_api",
    "from_gradient",
    "from_jax",
    "from_numpy",
    "from_numpyro",
    "from_pymc",
    "from_pyro",
    "from_stan",
    "from_svi",
    "from_torch",
]
